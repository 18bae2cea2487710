/* stream.h - the records that one connection sends outside batches.
 *
 * A tool that knows nothing of the protocol can pipe plain records to the socket. They join a shard
 * as they come. A bad line costs only itself, and one reply sums up at the end.
 *
 * Threads: it belongs to its event loop.
 */
#pragma once

#include "daemon/ingest/context.h"
#include "trace/parser.h"

struct stream {
	struct ingest_context *context;
	struct session *session;
	struct parser parser;
	struct ack_list pending; /* by in_session, oldest first */
	struct ack *latest;	 /* of those; or NULL */
	uint64_t stored, refused, lost;
	bool is_used;	 /* it has had more than comments */
	bool is_doubted; /* what was lost may be stored after all */
	char *problem;	 /* the first; or NULL */
};

void stream_init(struct stream *stream, struct ingest_context *context, struct session *session);

/* Its pending acks lose their session. */
void stream_free(struct stream *stream);

/* Takes lines up to @end, or to one that is no record. */
void stream_feed(struct stream *stream, const char **text, const char *end);

/* Counts a line that was not fed as refused. */
void stream_refuse(struct stream *stream, struct diag *why);

/* Takes back one of its acks, and frees it. */
void stream_receive(struct stream *stream, struct ack *ack);

static inline bool stream_is_waiting(const struct stream *stream)
{
	return !STAILQ_EMPTY(&stream->pending);
}

/* Gives @reply the status of the whole stream, which must not be waiting. */
void stream_sum_up(const struct stream *stream, struct ack *reply);
