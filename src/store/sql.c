#include "base/clock.h"
#include "base/thread.h"
#include "store/driver.h"

enum {
	POOL_WAIT_US = 60 * 1000000
};

void sql_db_init(struct sql_db *db, const struct sql_driver *driver, enum sql_use use)
{
	*db = (struct sql_db){ .driver = driver,
			       .use = use,
			       .pool_lock = PTHREAD_MUTEX_INITIALIZER };
	thread_cond_init(&db->pool_changed);
}

int sql_accept_version(const struct sql *sql, int64_t version)
{
	if (version == SQL_FORMAT_VERSION || (version == 1 && sql->db->use == SQL_INSPECT))
		return 0;
	return diag_fail(sql->diag, -ENOTSUP,
			 "the store has schema version %" PRId64 ", which is %s: this lbrd knows "
			 "version %d, and has left it untouched",
			 version, version > SQL_FORMAT_VERSION ? "newer" : "unknown",
			 SQL_FORMAT_VERSION);
}

static size_t pool_of(const struct sql *sql)
{
	if (sql_mode_writes(sql->mode))
		return SQL_POOL_WRITES;
	return sql->mode == SQL_READ ? SQL_POOL_READS : SQL_POOL_LOOKUPS;
}

static struct sql_link *pop_idle(struct sql_pool *pool)
{
	struct sql_link *link = SLIST_FIRST(&pool->idle);

	if (link)
		SLIST_REMOVE_HEAD(&pool->idle, next_idle);
	return link;
}

/* Takes a place in the pool, with an idle link if there is one. */
static int borrow(struct sql *sql)
{
	struct sql_db *db = sql->db;
	struct sql_pool *pool = &db->pools[pool_of(sql)];
	struct timespec until = clock_timespec(clock_us() + POOL_WAIT_US);
	size_t limit = db->driver->max_links[pool_of(sql)];
	int ret = 0;

	pthread_mutex_lock(&db->pool_lock);
	while (ret == 0 && limit && pool->borrowed == limit)
		ret = pthread_cond_timedwait(&db->pool_changed, &db->pool_lock, &until);
	if (ret == 0) {
		pool->borrowed++;
		sql->link = pop_idle(pool);
	}
	pthread_mutex_unlock(&db->pool_lock);
	return ret ? diag_fail(sql->diag, -EAGAIN, "all connections to the database are busy") : 0;
}

static void give_back(struct sql *sql)
{
	struct sql_db *db = sql->db;
	struct sql_pool *pool = &db->pools[pool_of(sql)];

	pthread_mutex_lock(&db->pool_lock);
	if (sql->link)
		SLIST_INSERT_HEAD(&pool->idle, sql->link, next_idle);
	pool->borrowed--;
	pthread_cond_broadcast(&db->pool_changed);
	pthread_mutex_unlock(&db->pool_lock);
	sql->link = NULL;
}

static void disconnect(struct sql *sql)
{
	if (sql->link)
		sql->db->driver->disconnect(sql->link);
	sql->link = NULL;
}

void sql_close(struct sql_db *db)
{
	if (!db)
		return;
	for (struct sql_pool *pool = db->pools; pool < db->pools + SQL_POOLS; pool++)
		while (!SLIST_EMPTY(&pool->idle))
			db->driver->disconnect(pop_idle(pool));
	pthread_cond_destroy(&db->pool_changed);
	db->driver->close(db);
}

void sql_interrupt(struct sql_db *db)
{
	if (db->driver->interrupt)
		db->driver->interrupt(db);
}

struct sql sql_begin(struct sql_db *db, enum sql_mode mode, struct diag *diag)
{
	struct sql sql = { .db = db, .mode = mode, .diag = diag };

	sql.error = borrow(&sql);
	if (sql.error)
		return sql;
	if (sql.link && !db->driver->is_usable(sql.link))
		disconnect(&sql);
	if (!sql.link)
		sql.error = db->driver->connect(&sql);
	if (sql.error) {
		disconnect(&sql);
		give_back(&sql);
		return sql;
	}
	sql.error = db->driver->begin(&sql);
	return sql;
}

int sql_end(struct sql *sql)
{
	if (sql->link) {
		sql_check(sql, sql->db->driver->end(sql));
		give_back(sql);
	}
	return sql->error;
}

void sql_check(struct sql *sql, int result)
{
	if (result < 0 && !sql->error)
		sql->error = result;
}

bool sql_allocated(struct sql *sql, bool allocated)
{
	if (!allocated && !sql->error)
		sql->error = diag_nomem(sql->diag);
	return allocated && !sql->error;
}

void sql_statement(struct sql *sql, bool wants_rows, const char *text,
		   const struct sql_value *values)
{
	if (!sql->error)
		sql->error = sql->db->driver->execute(sql, wants_rows, text, values);
}

bool sql_next(struct sql *sql)
{
	int ret = sql->error ? 0 : sql->db->driver->next(sql);

	sql_check(sql, ret);
	return ret > 0;
}

int64_t sql_get_int(struct sql *sql, int column)
{
	return sql->db->driver->get_int(sql->link, column);
}

uint64_t sql_get_uint(struct sql *sql, int column)
{
	return (uint64_t)sql_get_int(sql, column);
}

static const void *get_bytes(struct sql *sql, int column, bool as_text, size_t *length)
{
	const void *data = sql->db->driver->get_bytes(sql->link, column, as_text, length);

	if (sql_allocated(sql, data))
		return data;
	*length = 0;
	return "";
}

const void *sql_get_blob(struct sql *sql, int column, size_t *length)
{
	return get_bytes(sql, column, false, length);
}

const char *sql_get_text(struct sql *sql, int column)
{
	size_t length;

	return get_bytes(sql, column, true, &length);
}

void sql_copy_text(struct sql *sql, int column, char *out, size_t size)
{
	size_t length;
	const char *text = get_bytes(sql, column, true, &length);

	memset(out, 0, size);
	if (length < size)
		memcpy(out, text, length);
	else
		sql_fail(sql, -EBADMSG, "the store is damaged: a name has %zu bytes", length);
}

int64_t sql_next_int(struct sql *sql)
{
	return sql_next(sql) ? sql_get_int(sql, 0) : 0;
}

void sql_query_claims(struct sql *sql, struct sql_value ids)
{
	sql_query(sql, sql->db->driver->claim_query, ids);
}

void sql_delete_empty_series(struct sql *sql, int64_t id)
{
	if (sql->db->driver->hold_series_query)
		sql_run(sql, sql->db->driver->hold_series_query, sql_int(id));
	sql_run(sql, sql->db->driver->delete_series_query, sql_int(id));
}

void sql_block_appends(struct sql *sql)
{
	if (sql->db->driver->block_appends_query)
		sql_query(sql, sql->db->driver->block_appends_query);
}

uint64_t sql_database_bytes(struct sql *sql)
{
	sql_query(sql, sql->db->driver->size_query);
	return (uint64_t)sql_next_int(sql);
}

void sql_query_faults(struct sql *sql)
{
	sql_query(sql, sql->db->driver->faults_query);
}

int sql_reclaim(struct sql_db *db, bool thorough, struct diag *diag)
{
	return db->driver->reclaim ? db->driver->reclaim(db, thorough, diag) : 0;
}
