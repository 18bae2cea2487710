/* session.h - the ingest protocol on one connection: bytes in, replies out. It does no I/O.
 *
 * A sender may write many requests before it reads a reply, and they finish in any order. So each
 * request gets one ack, and a reply is written only when all acks before it are complete.
 *
 * Threads: it belongs to its event loop.
 */
#pragma once

#include "daemon/ingest/stream.h"

enum session_end {
	SESSION_CLOSED, /* the sender has closed its half */
	SESSION_IDLE,
	SESSION_STOPPING,
};

struct session {
	struct ingest_context *context;
	struct writer replies; /* ready to be sent; the connection takes them */

	enum {
		SESSION_BETWEEN,  /* requests and plain records */
		SESSION_BATCH,	  /* from BEGIN to END */
		SESSION_SKIPPING, /* the rest of a batch that has had its reply */
		SESSION_UPLOAD,	  /* its bytes; they are dropped if it has had its reply */
		SESSION_ENDED,	  /* no more input */
		SESSION_OVER,	  /* no more replies either */
	} state;
	bool in_long_line;
	struct batch *batch;
	size_t last_batch_size;
	uint64_t segment_bytes; /* of the segment that comes next; or 0 */
	enum trace_kind segment_kind;
	struct upload *upload;
	uint64_t upload_left;
	struct stream stream;

	struct ack_list owed; /* by in_session */
	size_t owed_count;
	uint64_t waiting_records; /* in batches whose tokens are being looked up */
	bool awaits_file;	  /* a HAVE or an UPLOAD is pending */
	/* What the flush timer of batches has been told, and has yet to be. */
	enum sender_state sender_state;
	bool needs_flush;
};

void session_init(struct session *session, struct ingest_context *context);

/* What has joined a shard is still stored. Pending acks lose their session. */
void session_free(struct session *session);

/* Returns how much it took. The rest is an unfinished line or segment of up to
 * PARSER_MAX_LINE_BYTES, unless it sets *is_stalled: then it stopped wanting input, and must be fed
 * the rest again. */
size_t session_feed(struct session *session, const char *data, size_t length, bool *is_stalled);

/* Ends the input. @rest is the unfinished line that was left over, which may be empty. */
void session_end(struct session *session, enum session_end why, struct word rest);

/* Takes back a completed ack. Returns its session, or NULL if that is gone. */
struct session *session_receive(struct ingest_context *context, struct ack *ack);

/* False after the end, and while too many replies are owed or unsent. */
bool session_wants_input(const struct session *session);

/* Whether its input would go to shards that are full, or to a batch that waits for a read slot. */
bool session_must_wait(struct session *session);

/* How much to read for it at a time. */
size_t session_read_bytes(const struct session *session);

static inline bool session_owes_replies(const struct session *session)
{
	return session->owed_count > 0;
}

static inline bool session_is_over(const struct session *session)
{
	return session->state == SESSION_OVER;
}
