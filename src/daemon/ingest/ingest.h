/* ingest.h - the module that takes senders' connections and stores what they bring.
 *
 *   acceptor -> loop -> session -> batch or stream -> shard -> flusher -> store
 *                  ^                                              |
 *                  +-------------------- ack <--------------------+
 *
 * An acceptor thread takes connections from the Unix socket and the TCP port, and gives each to the
 * event loop that has the fewest. Every reply waits until what it acknowledges is in the store.
 */
#pragma once

#include "daemon/daemon.h"

int ingest_start(struct daemon *daemon, struct diag *diag);

/* Stores all that senders have sent so far, and answers those that listen. */
void ingest_stop(struct daemon *daemon);

/* Whether every event loop has run since the last call. */
bool ingest_is_responsive(struct ingest *ingest);

/* Whether a sender was put off for a limit or a clock in the last 15 minutes, and *why. */
bool ingest_has_postponed(struct ingest *ingest, struct diag *why);
