#include "store/quota.h"

#include "base/clock.h"
#include "base/hash.h"
#include "trace/protocol.h"

enum {
	/* A batch is stored this soon after it has taken its quota, as a rule. */
	PENDING_MS = 10000
};

struct quota_entry {
	UT_hash_handle hh;
	uint64_t hash;
	uint64_t label_sets; /* of a binary */
	uint64_t binary;     /* of a label set: that one's hash */
	int64_t taken_ms;    /* of a label set; 0 if it was found in the store */
};

static struct quota_entry *find(struct quota_entry *table, uint64_t hash)
{
	struct quota_entry *entry;

	HASH_FIND(hh, table, &hash, sizeof(hash), entry);
	return entry;
}

static struct quota_entry *add(struct quota_entry **table, uint64_t hash)
{
	return hash_add_new(*table, hash, hash);
}

static void counts_free(struct quota_counts *counts)
{
	hash_free(counts->binaries, free);
	hash_free(counts->label_sets, free);
}

static struct quota_entry key_of(const char *id, const char *labels)
{
	uint64_t binary = hash_text(0, id);

	return (struct quota_entry){ .hash = hash_text(binary, labels), .binary = binary };
}

static int count(struct quota_counts *counts, const struct quota_entry *key)
{
	struct quota_entry *binary = find(counts->binaries, key->binary), *label_set;

	if (find(counts->label_sets, key->hash))
		return 0;
	if (!binary)
		binary = add(&counts->binaries, key->binary);
	label_set = binary ? add(&counts->label_sets, key->hash) : NULL;
	if (!label_set)
		return -ENOMEM;
	label_set->binary = key->binary;
	label_set->taken_ms = key->taken_ms;
	binary->label_sets++;
	return 0;
}

static int take(struct quota_counts *counts, const struct id *id, const char *labels,
		const struct store_policy *limits, struct diag *diag)
{
	struct quota_entry key = key_of(id->text, labels);
	const struct quota_entry *binary = find(counts->binaries, key.binary);

	if (find(counts->label_sets, key.hash))
		return 0;
	if (!binary && limits->max_binaries && HASH_COUNT(counts->binaries) >= limits->max_binaries)
		return diag_fail(
			diag, -EDQUOT,
			PROTOCOL_LATER
			": the store has traces of %" PRIu64 " binaries, which is the limit; "
			"run 'lbrctl forget --until 90d', set retention, or raise max_binaries",
			limits->max_binaries);
	if (binary && limits->max_label_sets && binary->label_sets >= limits->max_label_sets)
		return diag_fail(diag, -EDQUOT,
				 PROTOCOL_LATER ": binary %s has %" PRIu64
						" label sets, which is the limit; let labels "
						"name groups of hosts, or raise max_label_sets",
				 id->text, limits->max_label_sets);
	key.taken_ms = clock_ms();
	return count(counts, &key) < 0 ? diag_nomem(diag) : 0;
}

int store_take_quota(struct store *store, const struct id *binary, const char *labels,
		     struct diag *diag)
{
	struct store_policy limits = store_policy(store);
	struct quota *quota = &store->quota;
	int ret = quota->is_loaded || store->is_shared ? 0 : quota_load(store, false, diag);

	if (ret < 0)
		return ret;
	if (!quota->is_loaded)
		return diag_fail(diag, -EAGAIN, "the store could not be read yet; see the log");
	pthread_mutex_lock(&quota->lock);
	ret = take(&quota->counts, binary, labels, &limits, diag);
	pthread_mutex_unlock(&quota->lock);
	return ret;
}

/* Exchanges the counts. Without the memory to keep one that is pending, the limit is only lenient.
 */
static void put_in_force(struct quota *quota, struct quota_counts *counts, int64_t pending_ms)
{
	struct quota_counts old;

	pthread_mutex_lock(&quota->lock);
	old = quota->counts;
	for (const struct quota_entry *entry = old.label_sets; entry; entry = entry->hh.next)
		if (entry->taken_ms > pending_ms)
			count(counts, entry);
	quota->counts = *counts;
	pthread_mutex_unlock(&quota->lock);
	quota->is_loaded = true;
	*counts = old;
}

int quota_load(struct store *store, bool after_delete, struct diag *diag)
{
	int64_t pending_ms = MAX(clock_ms() - (after_delete ? 0 : PENDING_MS), 1);
	struct sql sql = sql_begin(store->db, SQL_READ, diag);
	struct quota_counts counts = { 0 };

	sql_query(&sql, "SELECT binary_id, labels FROM series");
	while (sql_next(&sql)) {
		struct quota_entry key = key_of(sql_get_text(&sql, 0), sql_get_text(&sql, 1));

		sql_allocated(&sql, count(&counts, &key) == 0);
	}
	if (sql_end(&sql) == 0)
		put_in_force(&store->quota, &counts, pending_ms);
	counts_free(&counts);
	return sql.error;
}

void quota_free(struct store *store)
{
	counts_free(&store->quota.counts);
}
