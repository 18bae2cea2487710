/* store.c - opening the store, its policy and its status. */
#include "base/file.h"
#include "base/log.h"
#include "store/events.h"
#include "store/quota.h"

void store_set_policy(struct store *store, const struct store_policy *policy)
{
	pthread_mutex_lock(&store->policy_lock);
	store->policy = *policy;
	pthread_mutex_unlock(&store->policy_lock);
	store->wants_full_round = true;
}

static int open_postgres(const char *conninfo UNUSED, enum sql_use use UNUSED,
			 struct sql_db **out UNUSED, struct diag *diag)
{
#ifdef HAVE_LIBPQ
	return sql_open_postgres(conninfo, use, out, diag);
#else
	return diag_fail(diag, -EINVAL,
			 "'postgres' is set, but this lbrd was built without PostgreSQL support");
#endif
}

int store_check_options(const struct store_options *options, struct diag *diag)
{
	struct sql_db *db = NULL;
	int ret = store_is_shared(options)
			  ? open_postgres(options->postgres, SQL_INSPECT, &db, diag)
			  : 0;

	sql_close(db);
	return ret;
}

static int open_database(struct store *store, const struct store_options *options, enum sql_use use,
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
	return store->is_shared ? open_postgres(options->postgres, use, &store->db, diag)
				: sql_open_sqlite(options->dir, use, &store->db, diag);
}

int store_attach(const struct store_options *options, enum sql_use use, struct store **out,
		 struct diag *diag)
{
	struct store *store = malloc(sizeof(*store));
	int ret;

	if (!store)
		return diag_nomem(diag);
	*store = (struct store){
		.lock_fd = -1,
		.policy_lock = PTHREAD_MUTEX_INITIALIZER,
		.use = use,
		.events.lock = PTHREAD_MUTEX_INITIALIZER,
		.quota.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	ret = open_database(store, options, use, diag);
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
	int ret = store_attach(options, SQL_LIVE, &store, diag);

	if (ret < 0)
		return ret;
	ret = lock_folder(store, options->dir, diag);
	if (ret < 0)
		goto fail;
	ret = try_database(store, diag);
	if (ret < 0)
		goto fail;
	path_remove_tree(store->temp_dir);
	/* If this fails, store_maintain() tries again. */
	quota_load(store, false, diag);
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
	events_close(store);
	quota_free(store);
	sql_close(store->db);
	free(store->files_dir);
	free(store->temp_dir);
	if (store->lock_fd >= 0)
		close(store->lock_fd);
	free(store);
}

bool store_is_remote(const struct store *store)
{
	return store->is_shared;
}

void store_interrupt(struct store *store)
{
	sql_interrupt(store->db);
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
