/* loop.h - one event loop and its ingest connections.
 *
 * A connection stays on its loop for life. Each wake-up reads a bounded amount from it, so a flood
 * starves nobody. All reads and writes of a connection are in loop.c, on a plain stream socket.
 *
 * Threads: any may call; the loop has a thread of its own.
 */
#pragma once

#include "daemon/ingest/intake.h"

struct loop;

/* Makes a loop, which does not run yet. */
int loop_new(struct intake_shared *shared, struct loop **out, struct diag *diag);
struct mailbox *loop_mailbox(struct loop *loop);
int loop_start(struct loop *loop, struct diag *diag);

/* Takes the non-blocking socket. */
void loop_adopt(struct loop *loop, int fd);

size_t loop_connections(const struct loop *loop);

/* Whether the loop has run since the last call. */
bool loop_probe(struct loop *loop);

/* Has the loop read what was sent so far, answer it, and end. loop_join() waits for that. */
void loop_stop(struct loop *loop);
void loop_join(struct loop *loop);

/* Nothing may post to its mailbox any more. */
void loop_free(struct loop *loop);
