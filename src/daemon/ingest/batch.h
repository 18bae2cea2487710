/* batch.h - one batch from its BEGIN line until it joins a shard.
 *
 * Its records stay apart until END, so that one that is cut off or refused leaves nothing behind.
 * Threads: its event loop's alone.
 */
#pragma once

#include "daemon/ingest/intake.h"
#include "trace/words.h"

struct batch;

/* @fields is the rest of the BEGIN line. @expected is a guess at its records, or 0. */
int batch_open(struct intake *intake, struct word fields, size_t expected, struct batch **out,
	       struct diag *diag);
void batch_close(struct batch *batch);

/* Like parser_feed(). After a failure, which names its line, the batch can only be closed. */
int batch_feed(struct batch *batch, const char **text, const char *end, struct diag *diag);

/* Puts the number of the line that batch_feed() has not reached before the description. */
int batch_blame_next_line(const struct batch *batch, int error, struct diag *diag);

/* Takes a turn if it needs one (intake.h); false if none is free. Closing a batch that has one
 * wakes the loop's mailbox. */
bool batch_may_grow(struct batch *batch);
bool batch_has_turn(const struct batch *batch);

/* The branch records that it holds. */
size_t batch_size(const struct batch *batch);

/* Ends the batch. On success the ticket is away, and will be posted with its verdict. */
int batch_submit(struct batch *batch, struct ticket *ticket, struct diag *diag);
