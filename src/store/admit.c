/* admit.c - the limits on binaries and label sets, checked for each batch.
 *
 * A flush cannot enforce them, since it would have to fail other senders' batches too. What
 * other daemons admit counts here from the next sweep on.
 */
#include <inttypes.h>
#include <search.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "store/internal.h"

struct admitted {
	struct id binary; /* first, so that it is the key */
	VEC(uint64_t) label_hashes;
};

static void admitted_free(void *node)
{
	struct admitted *admitted = node;

	vec_free(&admitted->label_hashes);
	free(admitted);
}

void admissions_clear(struct admissions *admissions)
{
	pthread_mutex_lock(&admissions->lock);
	tdestroy(admissions->binaries, admitted_free);
	admissions->binaries = NULL;
	admissions->has_count = false;
	pthread_mutex_unlock(&admissions->lock);
}

static uint64_t hash_labels(const char *labels)
{
	return XXH3_64bits(labels, strlen(labels));
}

static int load_binary(struct store *store, struct admitted *admitted, struct diag *diag)
{
	struct admissions *admissions = &store->admissions;
	struct sql sql = sql_begin(store->db, SQL_LOOKUP, diag);

	sql_query(&sql, "SELECT DISTINCT labels FROM series WHERE binary_id = $1",
		  sql_text(admitted->binary.text));
	while (sql_next(&sql))
		sql_allocated(&sql, vec_push(&admitted->label_hashes,
					     hash_labels(sql_get_text(&sql, 0))) == 0);
	if (!admissions->has_count) {
		sql_query(&sql, "SELECT count(DISTINCT binary_id) FROM series");
		admissions->binary_count = (uint64_t)sql_next_int(&sql);
		admissions->has_count = !sql.error;
	}
	return sql_end(&sql);
}

static int admit_binary(struct store *store, const struct id *binary, uint64_t limit,
			struct admitted **out, struct diag *diag)
{
	struct admissions *admissions = &store->admissions;
	struct admitted **known = tfind(binary, &admissions->binaries, id_compare);
	struct admitted *admitted = known ? *known : calloc(1, sizeof(*admitted));
	bool is_new;
	int ret;

	*out = admitted;
	if (known || !admitted)
		return known ? 0 : diag_nomem(diag);
	admitted->binary = *binary;
	ret = load_binary(store, admitted, diag);
	is_new = !admitted->label_hashes.count;
	if (ret == 0 && is_new && limit && admissions->binary_count >= limit)
		ret = diag_fail(diag, -EDQUOT,
				"the store has traces of %" PRIu64 " binaries, which is the limit "
				"(max_binaries)",
				limit);
	if (ret == 0 && !tsearch(admitted, &admissions->binaries, id_compare))
		ret = diag_nomem(diag);
	if (ret < 0)
		admitted_free(admitted);
	else
		admissions->binary_count += is_new;
	return ret;
}

static int admit_labels(struct admitted *admitted, const char *labels, uint64_t limit,
			struct diag *diag)
{
	uint64_t hash = hash_labels(labels);

	vec_foreach (known, &admitted->label_hashes)
		if (*known == hash)
			return 0;
	if (limit && admitted->label_hashes.count >= limit)
		return diag_fail(diag, -EDQUOT,
				 "binary %s has %" PRIu64 " label sets, which is the limit "
				 "(max_label_sets); labels should name groups of hosts",
				 admitted->binary.text, limit);
	return vec_push(&admitted->label_hashes, hash) < 0 ? diag_nomem(diag) : 0;
}

int store_admit(struct store *store, const struct id *binary, const char *labels, struct diag *diag)
{
	struct store_policy limits = store_policy(store).limits;
	struct admitted *admitted;
	int ret;

	pthread_mutex_lock(&store->admissions.lock);
	ret = admit_binary(store, binary, limits.max_binaries, &admitted, diag);
	if (ret == 0)
		ret = admit_labels(admitted, labels, limits.max_label_sets, diag);
	pthread_mutex_unlock(&store->admissions.lock);
	return ret;
}
