/* batch.h - one batch from its BEGIN line until it joins a shard.
 *
 * A batch counts whole or not at all. Its records stay in a list of its own until END, so one that
 * is cut off or refused leaves nothing behind.
 *
 * Threads: it belongs to its event loop.
 */
#pragma once

#include "daemon/ingest/context.h"
#include "trace/segment.h"
#include "trace/words.h"

struct batch;

/* @fields is the rest of the BEGIN line. @expected is an estimate of its records, or 0. After a
 * failure *out is NULL, or a batch that can only be described and closed. */
int batch_open(struct ingest_context *context, struct word fields, size_t expected,
	       struct batch **out, struct diag *diag);
void batch_close(struct batch *batch);

/* Gives the ack its binary and labels. */
void batch_describe(const struct batch *batch, struct ack *ack);

/* Works like parser_feed(). After a failure, which names its line, the batch can only be closed. */
int batch_feed(struct batch *batch, const char **text, const char *end, struct diag *diag);

/* Works like parser_feed_segment(), and fails in the same way. */
int batch_feed_segment(struct batch *batch, enum trace_kind kind, const struct segment *segment,
		       struct diag *diag);

/* Puts the number of the line that batch_feed() has not reached before the description. */
int batch_blame_next_line(const struct batch *batch, int error, struct diag *diag);

/* Whether the loop's throttle lets more of the batch be read now, and how much at a time. */
bool batch_may_read(struct batch *batch);
size_t batch_read_bytes(const struct batch *batch);

/* Returns the number of branch records that it holds. */
size_t batch_size(const struct batch *batch);

enum {
	BATCH_WAITS = 1
};

/* Ends the batch, and takes it. On success the ack is pending. After BATCH_WAITS it will come back
 * with its batch still attached, once the store has said whether it has the token. */
int batch_submit(struct batch *batch, struct ack *ack, struct diag *diag);

/* Goes on with such an ack, which stays pending. */
void batch_admit(struct ack *ack);

/* The work of the ack_worker that asks a remote store. Any thread may call it. */
void batch_find_tokens(struct store *store, struct ack_list *acks);
