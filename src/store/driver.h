/* driver.h - what sql.c needs from each database. Each embeds these structs first in its own. */
#pragma once

#include "store/sql.h"

/* One connection. */
struct sql_link {
	SLIST_ENTRY(sql_link) next_idle;
};

struct sql_pool {
	SLIST_HEAD(, sql_link) idle;
	size_t borrowed;
};

enum {
	SQL_POOL_LOOKUPS,
	SQL_POOL_READS,
	SQL_POOL_WRITES,
	SQL_POOLS
};

struct sql_db {
	const struct sql_driver *driver;
	enum sql_use use;
	pthread_mutex_t pool_lock; /* a leaf */
	pthread_cond_t pool_changed;
	struct sql_pool pools[SQL_POOLS];
};

/* Calls that return int give 0 or a negative errno, and describe it in sql->diag. */
struct sql_driver {
	void (*close)(struct sql_db *db);
	void (*interrupt)(struct sql_db *db); /* or NULL */
	size_t max_links[SQL_POOLS];	      /* 0 for any number */

	/* Sets sql->link, even if it then fails. */
	int (*connect)(struct sql *sql);
	void (*disconnect)(struct sql_link *link);
	/* Whether an idle link is still good for a transaction. */
	bool (*is_usable)(struct sql_link *link);

	/* end() follows begin() whatever that returned, and commits unless sql->error is set. */
	int (*begin)(struct sql *sql);
	int (*end)(struct sql *sql);

	int (*execute)(struct sql *sql, bool wants_rows, const char *text,
		       const struct sql_value *values);
	int (*next)(struct sql *sql); /* 1 for a row */
	int64_t (*get_int)(struct sql_link *link, int column);
	/* A NUL follows the bytes if @as_text. NULL when out of memory. */
	const void *(*get_bytes)(struct sql_link *link, int column, bool as_text, size_t *length);

	int (*reclaim)(struct sql_db *db, bool thorough, struct diag *diag); /* or NULL */
	const char *claim_query;
	/* These two are NULL if there is only ever one writer. */
	const char *hold_series_query;
	const char *block_appends_query;
	const char *delete_series_query;
	const char *size_query;
	const char *faults_query;
};

static inline bool sql_mode_writes(enum sql_mode mode)
{
	return mode >= SQL_APPEND;
}

void sql_db_init(struct sql_db *db, const struct sql_driver *driver, enum sql_use use);

/* 0 if this release can use a store of format @version. */
int sql_accept_version(const struct sql *sql, int64_t version);

/* The step of the upgrade to format 2 that is the same in both databases. */
#define SQL_FILL_NAMES \
	"INSERT INTO names SELECT binary_id, kind, name, min(added) FROM" \
	" (SELECT binary_id, 0 AS kind, name, added FROM files UNION ALL" \
	" SELECT binary_id, 1, soname, added FROM files) AS seen" \
	" WHERE length(name) > 0 GROUP BY binary_id, kind, name"

#define SQL_EMPTY_SERIES \
	"FROM series WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM runs WHERE series = $1)"
