#include "daemon/ingest/inflight.h"

#include "base/hash.h"

struct inflight_token {
	UT_hash_handle hh;
	struct store_token_key key;
	struct ack_list waiting;
};

static struct inflight_token *find(struct inflight *inflight, const struct ack *ack)
{
	struct inflight_token *token;

	HASH_FIND(hh, inflight->table, &ack->token.key, sizeof(ack->token.key), token);
	return token;
}

static int add(struct inflight *inflight, const struct ack *ack)
{
	struct inflight_token *token = hash_add_new(inflight->table, key, ack->token.key);

	if (!token)
		return -ENOMEM;
	STAILQ_INIT(&token->waiting);
	return 1;
}

int inflight_add(struct inflight *inflight, struct ack *ack)
{
	struct inflight_token *token;
	int ret = 0;

	pthread_mutex_lock(&inflight->lock);
	token = find(inflight, ack);
	if (token)
		STAILQ_INSERT_TAIL(&token->waiting, ack, in_worker);
	else
		ret = add(inflight, ack);
	pthread_mutex_unlock(&inflight->lock);
	return ret;
}

void inflight_set_repeated(struct ack *ack, uint64_t digest)
{
	/* The second is the mark that a BOLTed variant has left under its bare build-id. */
	if (ack->token.digest == digest || ack->token.digest == ~digest)
		ack_set(ack, ACK_REPEATED, NULL);
	else
		ack_set(ack, ACK_ERROR,
			"this token is stored already, with other records; to count these too, give them a new id");
}

void inflight_release(struct inflight *inflight, struct ack *owner, const uint64_t *stored)
{
	struct inflight_token *token;

	pthread_mutex_lock(&inflight->lock);
	token = find(inflight, owner);
	assert(token);
	HASH_DEL(inflight->table, token);
	pthread_mutex_unlock(&inflight->lock);
	while (!STAILQ_EMPTY(&token->waiting)) {
		struct ack *ack = ack_list_pop(&token->waiting);

		if (stored)
			inflight_set_repeated(ack, *stored);
		else
			ack_set(ack, owner->status, owner->text);
		ack_complete(ack);
	}
	free(token);
	owner->has_token = false;
}

void inflight_complete(struct inflight *inflight, struct ack *ack, const uint64_t *stored)
{
	if (ack->has_token)
		inflight_release(inflight, ack, stored);
	ack_complete(ack);
}
