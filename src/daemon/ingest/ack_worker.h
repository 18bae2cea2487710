/* ack_worker.h - a thread that finishes requests which an event loop must not wait for.
 *
 * It takes all acks that are waiting at once, so that one round trip can serve them all.
 */
#pragma once

#include "daemon/ingest/ack.h"

struct ack_worker;

/* @work must complete each of @acks, which are linked by in_worker. */
int ack_worker_start(const char *name, void (*work)(struct store *store, struct ack_list *acks),
		     struct store *store, struct ack_worker **out, struct diag *diag);

/* Finishes what has been submitted. */
void ack_worker_stop(struct ack_worker *worker);

void ack_worker_submit(struct ack_worker *worker, struct ack *ack);
