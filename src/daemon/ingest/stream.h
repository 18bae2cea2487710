/* stream.h - the records that one connection sends outside batches.
 *
 * They join a shard as they come. A bad line costs only itself, and one reply sums up at the end.
 * Threads: its event loop's alone.
 */
#pragma once

#include "daemon/ingest/intake.h"
#include "trace/parser.h"

struct stream {
	struct intake *intake;
	struct session *session;
	struct parser parser;
	struct ticket_list away; /* by in_session, oldest first */
	struct ticket *latest;	 /* of those; or NULL */
	uint64_t stored, refused, lost;
	bool is_used;	 /* it has had more than comments */
	bool is_doubted; /* what was lost may be stored after all */
	char *problem;	 /* the first; or NULL */
};

void stream_init(struct stream *stream, struct intake *intake, struct session *session);

/* Its tickets that are away become orphans. */
void stream_free(struct stream *stream);

/* Takes lines up to @end, or to one that is no record. */
void stream_feed(struct stream *stream, const char **text, const char *end);

/* Counts a line that was not fed as refused. */
void stream_refuse(struct stream *stream, struct diag *why);

/* Takes back one of its tickets, and frees it. */
void stream_receive(struct stream *stream, struct ticket *ticket);

static inline bool stream_is_waiting(const struct stream *stream)
{
	return !STAILQ_EMPTY(&stream->away);
}

/* Gives @reply the verdict on the whole stream, which must not be waiting. */
void stream_sum_up(const struct stream *stream, struct ticket *reply);
