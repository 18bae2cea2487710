/* loop.h - one event loop and its ingest connections.
 *
 * A connection stays on its loop for life. The loop moves bytes between the connection's transport
 * and its session, a few reads to a wake-up, so that a flood starves nobody. A TLS connection gets
 * its session only after the handshake, so a stranger takes no local sender's place.
 *
 * Threads: any may call; the loop has a thread of its own.
 */
#pragma once

#include "daemon/ingest/context.h"

struct loop;

/* Makes a loop, which does not run yet. */
int loop_new(struct ingest_shared *shared, struct loop **out, struct diag *diag);
struct ack_queue *loop_ack_queue(struct loop *loop);
int loop_start(struct loop *loop, struct diag *diag);

/* Takes an accepted, non-blocking socket, and turns it away if a limit is reached. */
void loop_adopt(struct loop *loop, int fd, bool is_remote);

size_t loop_connections(const struct loop *loop);

/* Whether the loop has run since the last call. */
bool loop_probe(struct loop *loop);

/* Has the loop read what was sent so far, answer it, and end. loop_join() waits for that. */
void loop_stop(struct loop *loop);
void loop_join(struct loop *loop);

/* No ack of this loop may be pending any more. */
void loop_free(struct loop *loop);

/* Takes back the acks that workers have finished. Only after loop_join() may another thread call
 * it. */
void loop_take_completed(struct loop *loop);
