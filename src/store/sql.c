#include "store/driver.h"

void sql_db_init(struct sql_db *db, const struct sql_driver *driver)
{
	*db = (struct sql_db){ .driver = driver, .pool_lock = PTHREAD_MUTEX_INITIALIZER };
}

int sql_accept_version(int64_t version, struct diag *diag)
{
	if (version == SQL_FORMAT_VERSION)
		return 0;
	return diag_fail(diag, -ENOTSUP,
			 "the store has schema version %" PRId64 ", which is %s: this lbrd knows "
			 "version %d, and has left it untouched",
			 version, version > SQL_FORMAT_VERSION ? "newer" : "unknown",
			 SQL_FORMAT_VERSION);
}

static struct sql_link *take_idle(struct sql_db *db, bool writes)
{
	struct sql_pool *pool = writes ? &db->idle_writers : &db->idle_readers;
	struct sql_link *link;

	pthread_mutex_lock(&db->pool_lock);
	link = SLIST_FIRST(pool);
	if (link)
		SLIST_REMOVE_HEAD(pool, next_idle);
	pthread_mutex_unlock(&db->pool_lock);
	return link;
}

static void put_idle(struct sql_db *db, bool writes, struct sql_link *link)
{
	struct sql_pool *pool = writes ? &db->idle_writers : &db->idle_readers;

	pthread_mutex_lock(&db->pool_lock);
	SLIST_INSERT_HEAD(pool, link, next_idle);
	pthread_mutex_unlock(&db->pool_lock);
}

void sql_close(struct sql_db *db)
{
	if (!db)
		return;
	for (int writes = 0; writes <= 1; writes++)
		for (struct sql_link *link = take_idle(db, writes); link;
		     link = take_idle(db, writes))
			db->driver->disconnect(link);
	db->driver->close(db);
}

struct sql sql_begin(struct sql_db *db, enum sql_mode mode, struct diag *diag)
{
	struct sql sql = { .db = db, .mode = mode, .diag = diag };

	for (;;) {
		sql.link = take_idle(db, sql_mode_writes(mode));
		if (!sql.link || db->driver->is_usable(sql.link))
			break;
		db->driver->disconnect(sql.link);
	}
	if (!sql.link)
		sql.error = db->driver->connect(&sql);
	if (!sql.error) {
		sql.error = db->driver->begin(&sql);
	} else if (sql.link) {
		db->driver->disconnect(sql.link);
		sql.link = NULL;
	}
	return sql;
}

int sql_end(struct sql *sql)
{
	if (sql->link) {
		sql_check(sql, sql->db->driver->end(sql));
		put_idle(sql->db, sql_mode_writes(sql->mode), sql->link);
		sql->link = NULL;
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

static bool try_lock(struct sql *sql, const char *query, int64_t key)
{
	if (!query)
		return !sql->error;
	sql_query(sql, query, sql_int(key));
	return sql_next_int(sql);
}

bool sql_claim(struct sql *sql, int64_t key)
{
	return try_lock(sql, sql->db->driver->claim_query, key);
}

bool sql_hold_series(struct sql *sql, int64_t id)
{
	return try_lock(sql, sql->db->driver->hold_series_query, id);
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
