/* claims.h - the tokens of batches that are on their way to the store.
 *
 * Invariant: a token is claimed before the store is asked about it, and until the store has
 * answered for its batch. So of all connections that bring one token, at most one adds counts;
 * the others wait, and learn what became of that one.
 *
 * Threads: any. A zeroed table, with its lock initialised, is empty.
 */
#pragma once

#include "daemon/ingest/ticket.h"

struct claims {
	pthread_mutex_t lock; /* a leaf */
	struct claim *table;
};

/* 1 if the token is now the ticket's, and claims_settle() must follow. 0 if it is another's:
 * the ticket is then away, and will be posted with that one. Or -ENOMEM. */
int claims_take(struct claims *claims, struct ticket *ticket);

/* Posts a ticket that has its verdict. If it claimed a token, that is released, and those that
 * waited are judged and posted too. @stored is the digest that the store has for the token now,
 * or NULL if it has none. */
void claims_settle(struct claims *claims, struct ticket *ticket, const uint64_t *stored);

/* The verdict on a batch whose token is stored, with @digest. */
void claims_judge_repeat(struct ticket *ticket, uint64_t digest);
