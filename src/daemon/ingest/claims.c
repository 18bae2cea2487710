#include "daemon/ingest/claims.h"

#include <assert.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

struct claim {
	UT_hash_handle hh;
	struct store_token_key key;
	struct ticket_list waiting;
};

static struct claim *find(struct claims *claims, const struct ticket *ticket)
{
	struct claim *claim;

	HASH_FIND(hh, claims->table, &ticket->token.key, sizeof(ticket->token.key), claim);
	return claim;
}

static int add(struct claims *claims, const struct ticket *ticket)
{
	struct claim *claim = calloc(1, sizeof(*claim));

	if (!claim)
		return -ENOMEM;
	claim->key = ticket->token.key;
	STAILQ_INIT(&claim->waiting);
	HASH_ADD(hh, claims->table, key, sizeof(claim->key), claim);
	if (claim->hh.tbl)
		return 1;
	free(claim);
	return -ENOMEM;
}

int claims_take(struct claims *claims, struct ticket *ticket)
{
	struct claim *claim;
	int ret = 0;

	pthread_mutex_lock(&claims->lock);
	claim = find(claims, ticket);
	if (claim)
		STAILQ_INSERT_TAIL(&claim->waiting, ticket, in_holder);
	else
		ret = add(claims, ticket);
	pthread_mutex_unlock(&claims->lock);
	return ret;
}

void claims_judge_repeat(struct ticket *ticket, uint64_t digest)
{
	if (ticket->token.digest == digest)
		ticket_judge(ticket, TICKET_REPEATED, NULL);
	else
		ticket_judge(ticket, TICKET_ERROR,
			     "this token is stored already, with other records");
}

static void release(struct claims *claims, const struct ticket *owner, const uint64_t *stored)
{
	struct ticket *ticket;
	struct claim *claim;

	pthread_mutex_lock(&claims->lock);
	claim = find(claims, owner);
	assert(claim);
	HASH_DEL(claims->table, claim);
	pthread_mutex_unlock(&claims->lock);
	while ((ticket = ticket_list_pop(&claim->waiting))) {
		if (stored)
			claims_judge_repeat(ticket, *stored);
		else
			ticket_judge(ticket, owner->verdict, owner->text);
		ticket_post(ticket);
	}
	free(claim);
}

void claims_settle(struct claims *claims, struct ticket *ticket, const uint64_t *stored)
{
	if (ticket->has_token)
		release(claims, ticket, stored);
	ticket_post(ticket);
}
