/* inflight.h - the tokens of batches that are on their way to the store.
 *
 * The store recognises a repeated batch by its token, but only once the first one is committed.
 * This table covers the time before. A token enters it before the store is asked about it, and
 * leaves when the store has answered for its batch. So of all connections that bring one token, at
 * most one adds counts; the others wait, and learn what became of that one.
 *
 * Threads: any may call. A zeroed table, with its lock initialised, is empty.
 */
#pragma once

#include "daemon/ingest/ack.h"

struct inflight {
	pthread_mutex_t lock; /* a leaf */
	struct inflight_token *table;
};

/* Returns 1 if the ack is the first with its token, and inflight_complete() must follow. Returns 0
 * if it is not: the ack is then pending, and will be completed with the first. Or -ENOMEM. */
int inflight_add(struct inflight *inflight, struct ack *ack);

/* Completes an ack that has its status, and all that waited for its token, if it has one. @stored
 * is the digest that the store has for the token now, or NULL if it has none. */
void inflight_complete(struct inflight *inflight, struct ack *ack, const uint64_t *stored);

/* Like inflight_complete(), but the ack stays pending, and has no token from now on. */
void inflight_release(struct inflight *inflight, struct ack *owner, const uint64_t *stored);

/* Sets the status of a batch whose token is stored, with @digest. */
void inflight_set_repeated(struct ack *ack, uint64_t digest);
