/* store.c - opening the store, its policy, and the quotas that the policy sets. */
#include <search.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/log.h"
#include "store/internal.h"

void store_set_policy(struct store *store, const struct store_policy *policy)
{
	pthread_mutex_lock(&store->policy_lock);
	store->policy = *policy;
	pthread_mutex_unlock(&store->policy_lock);
	store->wants_full_round = true;
}

struct store_policy store_policy(struct store *store)
{
	struct store_policy policy;

	pthread_mutex_lock(&store->policy_lock);
	policy = store->policy;
	pthread_mutex_unlock(&store->policy_lock);
	return policy;
}

static int open_postgres(const char *conninfo UNUSED, struct sql_db **out UNUSED, struct diag *diag)
{
#ifdef HAVE_LIBPQ
	return sql_open_postgres(conninfo, out, diag);
#else
	return diag_fail(diag, -EINVAL,
			 "'postgres' is set, but this lbrd was built without PostgreSQL support");
#endif
}

int store_check_options(const struct store_options *options, struct diag *diag)
{
	struct sql_db *db = NULL;
	int ret = store_is_shared(options) ? open_postgres(options->postgres, &db, diag) : 0;

	sql_close(db);
	return ret;
}

static int open_database(struct store *store, const struct store_options *options,
			 struct diag *diag)
{
	store_set_policy(store, &options->policy);
	store->is_shared = store_is_shared(options);
	/* Two names, so that a cache is never taken for the only copy, nor that for a cache. */
	store->files_dir =
		path_join(options->dir, store->is_shared ? "cache" : STORE_BINARIES_FOLDER);
	store->temp_dir = path_join(options->dir, "incoming");
	if (!store->files_dir || !store->temp_dir)
		return diag_nomem(diag);
	return store->is_shared ? open_postgres(options->postgres, &store->db, diag)
				: sql_open_sqlite(options->dir, &store->db, diag);
}

int store_attach(const struct store_options *options, struct store **out, struct diag *diag)
{
	struct store *store = malloc(sizeof(*store));
	int ret;

	if (!store)
		return diag_nomem(diag);
	*store = (struct store){
		.lock_fd = -1,
		.policy_lock = PTHREAD_MUTEX_INITIALIZER,
		.quota.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	ret = open_database(store, options, diag);
	if (ret < 0) {
		store_close(store);
		return ret;
	}
	*out = store;
	return 0;
}

static int lock_folder(struct store *store, const char *dir, struct diag *diag)
{
	store->lock_fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (store->lock_fd < 0)
		return diag_errno(diag, "cannot open %s", dir);
	if (flock(store->lock_fd, LOCK_EX | LOCK_NB) == 0)
		return 0;
	if (errno == EWOULDBLOCK)
		return diag_fail(diag, -EBUSY, "the store in %s is in use: another lbrd is running",
				 dir);
	return diag_errno(diag, "cannot lock %s", dir);
}

/* Finds out now what is wrong for good. What may pass is no reason not to start. */
static int try_database(struct store *store, struct diag *diag)
{
	struct sql sql = sql_begin(store->db, SQL_LOOKUP, diag);
	int ret = sql_end(&sql);

	if (ret != -ENOSPC && ret != -EAGAIN)
		return ret;
	log_warn("%s; starting all the same", diag->text);
	return 0;
}

int store_open(const struct store_options *options, struct store **out, struct diag *diag)
{
	struct store *store;
	int ret = store_attach(options, &store, diag);

	if (ret < 0)
		return ret;
	ret = lock_folder(store, options->dir, diag);
	if (ret < 0)
		goto fail;
	ret = try_database(store, diag);
	if (ret < 0)
		goto fail;
	path_remove_tree(store->temp_dir);
	*out = store;
	return 0;
fail:
	store_close(store);
	return ret;
}

void store_close(struct store *store)
{
	if (!store)
		return;
	vec_free(&store->round.series);
	store_reset_quota(store);
	sql_close(store->db);
	free(store->files_dir);
	free(store->temp_dir);
	if (store->lock_fd >= 0)
		close(store->lock_fd);
	free(store);
}

int store_status(struct store *store, struct store_status *out, struct diag *diag)
{
	struct store_status status = { .backend = store->is_shared ? "postgresql" : "sqlite" };
	uint64_t *const figures[] = {
		&status.binaries,   &status.series,   &status.tokens,	     &status.files,
		&status.file_bytes, &status.segments, &status.segment_bytes,
	};
	struct sql sql = sql_begin(store->db, SQL_READ, diag);

	status.database_bytes = sql_database_bytes(&sql);
	sql_query(&sql,
		  "SELECT * FROM (SELECT count(*) FROM"
		  " (SELECT binary_id FROM series UNION SELECT binary_id FROM files) AS ids) AS b,"
		  " (SELECT count(*) FROM series) AS s, (SELECT count(*) FROM tokens) AS t,"
		  " (SELECT count(*), CAST(sum(bytes) AS BIGINT) FROM files) AS f,"
		  " (SELECT count(*), CAST(sum(bytes) AS BIGINT) FROM runs) AS r");
	if (sql_next(&sql))
		for (size_t i = 0; i < ARRAY_SIZE(figures); i++)
			*figures[i] = sql_get_uint(&sql, (int)i);
	if (sql_end(&sql) == 0)
		*out = status;
	return sql.error;
}

struct binary_quota {
	struct id binary; /* first, so that it is the key */
	VEC(uint64_t) label_hashes;
};

static void binary_quota_free(void *node)
{
	struct binary_quota *entry = node;

	vec_free(&entry->label_hashes);
	free(entry);
}

void store_reset_quota(struct store *store)
{
	struct quota *quota = &store->quota;

	pthread_mutex_lock(&quota->lock);
	tdestroy(quota->binaries, binary_quota_free);
	quota->binaries = NULL;
	quota->has_count = false;
	pthread_mutex_unlock(&quota->lock);
}

static uint64_t hash_labels(const char *labels)
{
	return XXH3_64bits(labels, strlen(labels));
}

static int load_binary(struct store *store, struct binary_quota *entry, struct diag *diag)
{
	struct quota *quota = &store->quota;
	struct sql sql = sql_begin(store->db, SQL_LOOKUP, diag);

	sql_query(&sql, "SELECT DISTINCT labels FROM series WHERE binary_id = $1",
		  sql_text(entry->binary.text));
	while (sql_next(&sql))
		sql_allocated(&sql, vec_push(&entry->label_hashes,
					     hash_labels(sql_get_text(&sql, 0))) == 0);
	if (!quota->has_count) {
		sql_query(&sql, "SELECT count(DISTINCT binary_id) FROM series");
		quota->binary_count = (uint64_t)sql_next_int(&sql);
		quota->has_count = !sql.error;
	}
	return sql_end(&sql);
}

/* Enters a binary that was not asked about yet, with the label sets that are stored for it. */
static int add_binary(struct store *store, struct binary_quota *entry, uint64_t limit,
		      struct diag *diag)
{
	struct quota *quota = &store->quota;
	int ret = load_binary(store, entry, diag);
	bool is_new = !entry->label_hashes.count;

	if (ret < 0)
		return ret;
	if (is_new && limit && quota->binary_count >= limit)
		return diag_fail(diag, -EDQUOT,
				 "the store has traces of %" PRIu64 " binaries, which is the limit "
				 "(max_binaries)",
				 limit);
	if (!tsearch(entry, &quota->binaries, id_compare))
		return diag_nomem(diag);
	quota->binary_count += is_new;
	return 0;
}

static int count_labels(struct binary_quota *entry, const char *labels, uint64_t limit,
			struct diag *diag)
{
	uint64_t hash = hash_labels(labels);

	vec_foreach (known, &entry->label_hashes)
		if (*known == hash)
			return 0;
	if (limit && entry->label_hashes.count >= limit)
		return diag_fail(diag, -EDQUOT,
				 "binary %s has %" PRIu64 " label sets, which is the limit "
				 "(max_label_sets); labels should name groups of hosts",
				 entry->binary.text, limit);
	return vec_push(&entry->label_hashes, hash) < 0 ? diag_nomem(diag) : 0;
}

static int count_batch(struct store *store, const struct id *binary, const char *labels,
		       const struct store_policy *limits, struct diag *diag)
{
	struct binary_quota **known = tfind(binary, &store->quota.binaries, id_compare), *entry;
	int ret;

	if (known)
		return count_labels(*known, labels, limits->max_label_sets, diag);
	entry = calloc(1, sizeof(*entry));
	if (!entry)
		return diag_nomem(diag);
	entry->binary = *binary;
	ret = add_binary(store, entry, limits->max_binaries, diag);
	if (ret < 0) {
		binary_quota_free(entry);
		return ret;
	}
	return count_labels(entry, labels, limits->max_label_sets, diag);
}

int store_take_quota(struct store *store, const struct id *binary, const char *labels,
		     struct diag *diag)
{
	struct store_policy limits = store_policy(store);
	int ret;

	pthread_mutex_lock(&store->quota.lock);
	ret = count_batch(store, binary, labels, &limits, diag);
	pthread_mutex_unlock(&store->quota.lock);
	return ret;
}
