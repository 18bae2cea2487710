/* sql.h - the little that the store asks of a database, the same for SQLite and PostgreSQL.
 *
 *	struct sql sql = sql_begin(db, SQL_READ, diag);
 *
 *	sql_query(&sql, "SELECT id FROM runs WHERE series = $1", sql_int(series));
 *	while (sql_next(&sql))
 *		use(sql_get_int(&sql, 0));
 *	return sql_end(&sql);
 *
 * The first failure sticks and later calls do nothing, so a caller checks once, with sql_end().
 *
 * Threads: any thread may begin. A transaction borrows a connection of its own from a pool, and
 * belongs to one thread. A thread that writes must not begin another write, or a SQL_READ.
 * Look-ups, snapshots and writes have a pool each, so that long exports cannot hold up ingest.
 */
#pragma once

#include "base/diag.h"

/* Of the tables, and of all that is encoded in them. */
enum {
	SQL_FORMAT_VERSION = 2
};

#define SQL_SQLITE_FILE "lbrd.db"
#define SQL_SQLITE_LOG SQL_SQLITE_FILE "-wal"

struct sql_db;

enum sql_mode {
	SQL_LOOKUP,  /* one quick statement */
	SQL_CLAIM,   /* only holds what sql_query_claims() takes */
	SQL_READ,    /* one snapshot */
	SQL_APPEND,  /* may run beside other daemons' writes */
	SQL_REWRITE, /* excludes every daemon's other rewrites and deletes */
	SQL_DELETE,  /* a rewrite that works on a full disk too */
};

struct sql {
	struct sql_db *db;
	struct sql_link *link;
	enum sql_mode mode;
	int error;
	struct diag *diag; /* describes `error` */
};

struct sql_value {
	enum {
		SQL_END, /* of a statement's values */
		SQL_INT,
		SQL_TEXT,
		SQL_BLOB,
		SQL_LIST, /* `data` is `length` values, all of one type */
	} type;
	int64_t number;
	const void *data; /* must last until the next statement, or the end */
	size_t length;
};

static inline struct sql_value sql_int(int64_t number)
{
	return (struct sql_value){ .type = SQL_INT, .number = number };
}

/* Stored with the same bits, since SQL has only signed integers. */
static inline struct sql_value sql_uint(uint64_t number)
{
	return sql_int((int64_t)number);
}

static inline struct sql_value sql_text(const char *text)
{
	return (struct sql_value){ .type = SQL_TEXT, .data = text, .length = strlen(text) };
}

static inline struct sql_value sql_blob(const void *data, size_t length)
{
	return (struct sql_value){ .type = SQL_BLOB, .data = length ? data : "", .length = length };
}

/* The first value of a query. It costs one round trip, however long the list is. For integers or
 * blobs the query says `= ANY($1)`, and rows come in any order. For texts it runs once with each as
 * $1, and rows come in that order. */
static inline struct sql_value sql_list(const struct sql_value *values, size_t count)
{
	return (struct sql_value){ .type = SQL_LIST, .data = values, .length = count };
}

enum sql_use {
	SQL_LIVE,
	SQL_INSPECT, /* changes nothing, and so takes a store of any known format as it is */
	SQL_SCRATCH, /* a SQLite file that is thrown away after any failure, and so is not synced */
};

/* Neither connects yet. The first transaction creates the tables, or brings them up to date. */
int sql_open_sqlite(const char *dir, enum sql_use use, struct sql_db **out, struct diag *diag);
int sql_open_postgres(const char *conninfo, enum sql_use use, struct sql_db **out,
		      struct diag *diag);
void sql_close(struct sql_db *db);

/* See store_interrupt(). */
void sql_interrupt(struct sql_db *db);

struct sql sql_begin(struct sql_db *db, enum sql_mode mode, struct diag *diag);

/* Commits, or rolls back after a failure. Returns the first failure: -EEXIST for a duplicate
 * key, -ESTALE if a row that it refers to was deleted meanwhile, -ECONNABORTED if the commit may
 * have happened after all, or as in store.h. */
int sql_end(struct sql *sql);

/* Each takes a string constant and the values of $1, $2 and so on, and ends the statement
 * before it. sql_run() need not wait for the database, so its failure may show only later. */
#define sql_run(sql, ...) sql_statement(sql, false, SQL_SPLIT(__VA_ARGS__, { 0 }))
#define sql_query(sql, ...) sql_statement(sql, true, SQL_SPLIT(__VA_ARGS__, { 0 }))
#define SQL_SPLIT(text, ...) (text), ((const struct sql_value[]){ __VA_ARGS__ })

void sql_statement(struct sql *sql, bool wants_rows, const char *text,
		   const struct sql_value *values);

/* Steps to the query's next row. False at the end, or after a failure. */
bool sql_next(struct sql *sql);

/* Columns of the current row, valid until the next call. NULL reads as 0 or as empty. */
int64_t sql_get_int(struct sql *sql, int column);
uint64_t sql_get_uint(struct sql *sql, int column);
const void *sql_get_blob(struct sql *sql, int column, size_t *length);
const char *sql_get_text(struct sql *sql, int column);

/* Copies a column into @size bytes, padded with NULs. It is damage if it does not fit. */
void sql_copy_text(struct sql *sql, int column, char *out, size_t size);

/* Steps to the next row and returns its first column; 0 if there is none. */
int64_t sql_next_int(struct sql *sql);

/* Fails the transaction with a negative @result, which sql->diag describes already. */
void sql_check(struct sql *sql, int result);

/* Fails the transaction as diag_fail() would a call, unless it has failed already. */
#define sql_fail(sql, code, ...) \
	sql_check(sql, (sql)->error ? 0 : diag_fail((sql)->diag, code, __VA_ARGS__))

/* Fails the transaction for lack of memory unless @allocated. True while all is well. */
bool sql_allocated(struct sql *sql, bool allocated);

/* Locks a list of series until the end of a SQL_CLAIM, as far as no other daemon has. The rows of
 * the query are the ids that it got. */
void sql_query_claims(struct sql *sql, struct sql_value ids);

/* Deletes a series unless it has segments, or is getting some. */
void sql_delete_empty_series(struct sql *sql, int64_t id);

/* Waits for those who are adding segments, and keeps others from it until the end of a rewrite. */
void sql_block_appends(struct sql *sql);

uint64_t sql_database_bytes(struct sql *sql);

/* Starts a query whose rows are "ok", or describe what is wrong with the database's files. */
void sql_query_faults(struct sql *sql);

/* Gives some unused space back to the file system: all that it can if @thorough, else only a
 * large excess. 1 if there is more to give, 0 if not, or an error. */
int sql_reclaim(struct sql_db *db, bool thorough, struct diag *diag);
