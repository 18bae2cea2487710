/* sqlite.c - the SQL layer on one SQLite file in WAL mode.
 *
 * Deleting needs room in the log, so two things keep a full disk from being a dead end. A
 * reserve of disk space is given up only to deletes, and nothing else is written until it is
 * back. And the database file grows before each commit, so a checkpoint never needs room and
 * can always empty the log.
 */
#include <sqlite3.h>

#include "base/file.h"
#include "base/log.h"
#include "base/vec.h"
#include "store/driver.h"
#include "store/wal_limit.h"

enum {
	APPLICATION_ID = 0x6c627264, /* "lbrd" */
	PAGE_BYTES = 4096,
	RESERVE_BYTES = 1 << 20,
	/* The reserve is taken in such steps, and gives one up for the log's index. */
	RESERVE_STEP_BYTES = 64 << 10,
	/* Other programs, such as the sqlite3 shell, may hold a lock for a moment. */
	BUSY_TIMEOUT_MS = 2000,
	LOOKUP_MS = 50,
	/* Moving this many pages fits in the reserve, even if each changes a few others. */
	CAREFUL_VACUUM_PAGES = 48,
	VACUUM_PAGES = 2048,
	/* A busy store reuses this much soon enough. */
	EXCESS_BYTES = 64 << 20,
};

/* A new store is made in format 1 and then upgraded, so that all stores are alike. Columns are
 * described in docs/storage.md. */
static const char format_1[] =
	"CREATE TABLE lbrd (identity INTEGER NOT NULL);"
	"INSERT INTO lbrd VALUES (random());"
	"CREATE TABLE series (id INTEGER PRIMARY KEY, binary_id TEXT NOT NULL,"
	" labels TEXT NOT NULL, kind INTEGER NOT NULL, event TEXT NOT NULL,"
	" UNIQUE (binary_id, labels, kind, event));"
	"CREATE TABLE runs (id INTEGER PRIMARY KEY AUTOINCREMENT, series INTEGER NOT NULL,"
	" tier INTEGER NOT NULL, since INTEGER NOT NULL, until INTEGER NOT NULL,"
	" tag INTEGER NOT NULL, first_time INTEGER NOT NULL, last_time INTEGER NOT NULL,"
	" batches INTEGER NOT NULL, total INTEGER NOT NULL, traces INTEGER NOT NULL,"
	" bytes INTEGER NOT NULL, seal INTEGER NOT NULL, data BLOB NOT NULL);"
	"CREATE INDEX runs_by_series ON runs (series, since, tier DESC, until, tag, first_time,"
	" last_time, batches, total, traces, bytes, seal);"
	"CREATE TABLE tokens (token BLOB PRIMARY KEY, digest INTEGER NOT NULL,"
	" added INTEGER NOT NULL) WITHOUT ROWID;"
	"CREATE INDEX tokens_by_age ON tokens (added);"
	"CREATE TABLE files (binary_id TEXT NOT NULL, role INTEGER NOT NULL,"
	" rank INTEGER NOT NULL, bytes INTEGER NOT NULL, hash INTEGER NOT NULL,"
	" added INTEGER NOT NULL, name TEXT NOT NULL, soname TEXT NOT NULL,"
	" PRIMARY KEY (binary_id, role)) WITHOUT ROWID;"
	"CREATE TABLE imports (source INTEGER NOT NULL, binary_id TEXT NOT NULL,"
	" tag INTEGER NOT NULL, PRIMARY KEY (binary_id, source)) WITHOUT ROWID;";

/* The index on runs holds all but the data, so that planning a query reads no page of that. */
static const char format_2[] =
	"ALTER TABLE lbrd ADD epoch INTEGER NOT NULL DEFAULT 0;"
	"UPDATE lbrd SET epoch = abs(random() / 2) + 2;"
	"ALTER TABLE runs ADD epoch INTEGER NOT NULL DEFAULT 0;"
	"ALTER TABLE runs ADD cpu_ns INTEGER NOT NULL DEFAULT 0;"
	"ALTER TABLE runs ADD cpu_counts INTEGER NOT NULL DEFAULT 0;"
	"ALTER TABLE files ADD code_hash INTEGER NOT NULL DEFAULT 0;"
	"DROP INDEX runs_by_series;"
	"CREATE INDEX runs_by_series ON runs (series, since, tier DESC, until, tag, first_time,"
	" last_time, batches, total, traces, bytes, seal, epoch, cpu_ns, cpu_counts);"
	"CREATE TABLE names (binary_id TEXT NOT NULL, kind INTEGER NOT NULL, name TEXT NOT NULL,"
	" added INTEGER NOT NULL, PRIMARY KEY (binary_id, kind, name)) WITHOUT ROWID;"
	"CREATE INDEX names_by_name ON names (name);" SQL_FILL_NAMES ";"
	"CREATE TABLE programs (binary_id TEXT PRIMARY KEY, name TEXT NOT NULL,"
	" added INTEGER NOT NULL) WITHOUT ROWID;"
	"CREATE INDEX programs_by_name ON programs (name);"
	"CREATE TABLE losses (id INTEGER NOT NULL, epoch INTEGER NOT NULL, time INTEGER NOT NULL,"
	" binary_id TEXT NOT NULL, name TEXT NOT NULL, labels TEXT NOT NULL, reason TEXT NOT NULL,"
	" samples INTEGER NOT NULL, PRIMARY KEY (time, id, epoch)) WITHOUT ROWID;"
	"CREATE TABLE events (id INTEGER PRIMARY KEY, is_refusal INTEGER NOT NULL,"
	" time INTEGER NOT NULL, outcome INTEGER NOT NULL, binary_id TEXT NOT NULL,"
	" labels TEXT NOT NULL, reason TEXT NOT NULL, requests INTEGER NOT NULL);"
	"CREATE INDEX events_by_age ON events (is_refusal, time);"
	"PRAGMA user_version = 2";

struct lite_db {
	struct sql_db base;
	char *path, *log_path, *reserve_path;
	/* Writers queue here rather than poll SQLite's lock. It guards has_reserve too. */
	pthread_mutex_t write_lock;
	bool has_reserve;
	struct wal_limit wal_limit; /* its lock comes before write_lock */
};

struct prepared {
	const char *text; /* compared by address */
	sqlite3_stmt *statement;
};

struct lite_link {
	struct sql_link base;
	sqlite3 *handle;
	VEC(struct prepared) prepared;
	sqlite3_stmt *current; /* has rows left, or is NULL */
	/* A query with a list runs once for each of its values. These are still to come. */
	const struct sql_value *list;
	size_t list_length;
	int changes_before; /* the transaction */
};

static struct lite_db *db_of(const struct sql *sql)
{
	return (struct lite_db *)sql->db;
}

static struct lite_link *link_of(const struct sql *sql)
{
	return (struct lite_link *)sql->link;
}

/* The errno behind a failure, or 0. SQLite keeps it only for these two kinds. */
static int system_errno(sqlite3 *handle, int code)
{
	bool is_kept = (code & 0xff) == SQLITE_IOERR || (code & 0xff) == SQLITE_CANTOPEN;

	return is_kept ? sqlite3_system_errno(handle) : 0;
}

static int errno_of(sqlite3 *handle, int code)
{
	int cause = system_errno(handle, code);

	if (code == SQLITE_IOERR_SHMSIZE || cause == ENOSPC || cause == EDQUOT)
		return -ENOSPC;
	switch (code & 0xff) {
	case SQLITE_NOMEM:
		return -ENOMEM;
	case SQLITE_FULL:
		return -ENOSPC;
	case SQLITE_BUSY:
	case SQLITE_LOCKED:
		return -EAGAIN;
	case SQLITE_CORRUPT:
	case SQLITE_NOTADB:
		return -EBADMSG;
	case SQLITE_CONSTRAINT:
		return code == SQLITE_CONSTRAINT_PRIMARYKEY ? -EEXIST : -EIO;
	default:
		return -EIO;
	}
}

/* Turns SQLite's result into ours. */
static int outcome(struct sql *sql, int code)
{
	sqlite3 *handle = link_of(sql)->handle;
	const char *path = db_of(sql)->path;
	int error, cause;

	if (code == SQLITE_OK || code == SQLITE_DONE || code == SQLITE_ROW)
		return 0;
	error = errno_of(handle, code);
	if (error == -ENOSPC)
		return diag_fail(sql->diag, error, "%s: the disk is full", path);
	if (error == -EBADMSG)
		return diag_fail(sql->diag, error, "%s is damaged: %s", path,
				 sqlite3_errmsg(handle));
	cause = system_errno(handle, code);
	return diag_fail(sql->diag, error, "%s: %s%s%s", path, sqlite3_errmsg(handle),
			 cause ? ": " : "", cause ? strerror(cause) : "");
}

static int run_script(struct sql *sql, const char *script)
{
	return outcome(sql, sqlite3_exec(link_of(sql)->handle, script, NULL, NULL, NULL));
}

/* To SQLite $2 is a name, numbered in order of appearance; ?2 is what we mean. */
static int prepare(struct sql *sql, const char *text, sqlite3_stmt **out)
{
	struct lite_link *link = link_of(sql);
	char *numbered, *any;
	int code;

	vec_foreach (prepared, &link->prepared) {
		if (prepared->text == text) {
			*out = prepared->statement;
			return 0;
		}
	}
	if (vec_reserve(&link->prepared, 1) < 0)
		return diag_nomem(sql->diag);
	numbered = strdup(text);
	if (!numbered)
		return diag_nomem(sql->diag);
	for (char *at = strchr(numbered, '$'); at; at = strchr(at, '$'))
		*at = '?';
	any = strstr(numbered, "ANY(");
	if (any)
		memset(any, ' ', strlen("ANY"));
	code = sqlite3_prepare_v3(link->handle, numbered, -1, SQLITE_PREPARE_PERSISTENT, out, NULL);
	free(numbered);
	if (code == SQLITE_OK)
		link->prepared.items[link->prepared.count++] = (struct prepared){ text, *out };
	return outcome(sql, code);
}

static int bind_value(sqlite3_stmt *statement, int index, const struct sql_value *value)
{
	if (value->type == SQL_INT)
		return sqlite3_bind_int64(statement, index, value->number);
	if (value->type == SQL_BLOB)
		return sqlite3_bind_blob64(statement, index, value->data, value->length,
					   SQLITE_STATIC);
	return sqlite3_bind_text64(statement, index, value->data, value->length, SQLITE_STATIC,
				   SQLITE_UTF8);
}

static void finish_statement(struct lite_link *link)
{
	sqlite3_reset(link->current);
	link->current = NULL;
	link->list_length = 0;
}

static int bind_next_of_list(struct lite_link *link)
{
	sqlite3_reset(link->current);
	link->list_length--;
	return bind_value(link->current, 1, link->list++);
}

static int step(struct lite_link *link)
{
	int code = link->current ? sqlite3_step(link->current) : SQLITE_DONE;

	while (code == SQLITE_DONE && link->list_length) {
		code = bind_next_of_list(link);
		if (code == SQLITE_OK)
			code = sqlite3_step(link->current);
	}
	return code;
}

static int lite_next(struct sql *sql)
{
	struct lite_link *link = link_of(sql);
	int code = step(link);
	int ret = outcome(sql, code);

	if (code == SQLITE_ROW)
		return 1;
	finish_statement(link);
	return ret;
}

static int lite_execute(struct sql *sql, bool wants_rows, const char *text,
			const struct sql_value *values)
{
	struct lite_link *link = link_of(sql);
	int ret;

	finish_statement(link);
	if (values->type == SQL_LIST && !values->length)
		return 0;
	ret = prepare(sql, text, &link->current);
	if (ret == 0 && values->type == SQL_LIST) {
		link->list = values->data;
		link->list_length = values->length;
	}
	for (int i = 0; ret == 0 && values[i].type != SQL_END; i++)
		ret = outcome(sql, values[i].type == SQL_LIST
					   ? bind_next_of_list(link)
					   : bind_value(link->current, i + 1, &values[i]));
	while (ret >= 0 && !wants_rows && link->current)
		ret = lite_next(sql);
	return ret;
}

static int64_t lite_get_int(struct sql_link *link, int column)
{
	return sqlite3_column_int64(((struct lite_link *)link)->current, column);
}

static const void *lite_get_bytes(struct sql_link *base, int column, bool as_text, size_t *length)
{
	struct lite_link *link = (struct lite_link *)base;
	const void *data = as_text ? sqlite3_column_text(link->current, column)
				   : sqlite3_column_blob(link->current, column);

	if (!data && sqlite3_errcode(link->handle) == SQLITE_NOMEM)
		return NULL;
	*length = (size_t)sqlite3_column_bytes(link->current, column);
	return data ? data : "";
}

static int64_t ask(struct sql *sql, const char *query)
{
	int64_t answer;

	sql_query(sql, query);
	answer = sql_next_int(sql);
	if (sql->link)
		finish_statement(link_of(sql));
	return answer;
}

static void shrink_reserve(struct lite_db *db, off_t bytes)
{
	struct stat status;

	db->has_reserve = false;
	if (stat(db->reserve_path, &status) < 0 || status.st_size <= bytes ||
	    truncate(db->reserve_path, status.st_size - bytes) < 0)
		unlink(db->reserve_path);
}

/* Keeps as much as it can get. Only a lack of space is a failure: a file system that cannot
 * reserve goes without. */
static int take_reserve(struct lite_db *db, struct diag *diag)
{
	int fd, error;

	if (db->has_reserve)
		return 0;
	fd = open(db->reserve_path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	error = fd < 0 ? errno : 0;
	for (off_t at = 0; !error && at < RESERVE_BYTES; at += RESERVE_STEP_BYTES)
		error = fallocate(fd, 0, at, RESERVE_STEP_BYTES) < 0 ? errno : 0;
	if (fd >= 0)
		close(fd);
	if (error == ENOSPC || error == EDQUOT)
		return diag_fail(diag, -ENOSPC, "%s: the disk is full", db->path);
	db->has_reserve = fd >= 0;
	return 0;
}

/* Needs the write lock. A reader in the way is waited for only this long. */
static void empty_log(struct lite_link *link, int patience_ms)
{
	sqlite3_busy_timeout(link->handle, patience_ms);
	sqlite3_wal_checkpoint_v2(link->handle, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
	sqlite3_busy_timeout(link->handle, BUSY_TIMEOUT_MS);
}

/* The limit keeps snapshots out, but not look-ups. */
static void empty_long_log(void *sql)
{
	pthread_mutex_lock(&db_of(sql)->write_lock);
	empty_log(link_of(sql), LOOKUP_MS);
	pthread_mutex_unlock(&db_of(sql)->write_lock);
}

static void grow_file(struct sql *sql)
{
	sqlite3_int64 bytes = ask(sql, "PRAGMA page_count") * PAGE_BYTES;

	if (!sql->error && sqlite3_file_control(link_of(sql)->handle, NULL, SQLITE_FCNTL_SIZE_HINT,
						&bytes) != SQLITE_OK)
		sql_fail(sql, -ENOSPC, "%s cannot grow: the disk is full or failing",
			 db_of(sql)->path);
}

static const char *journal_settings(const struct sql *sql)
{
	if (sql->db->use == SQL_SCRATCH)
		return "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
		       "PRAGMA cache_size = -65536";
	return "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL";
}

static void create_tables(struct sql *sql)
{
	char marks[96];

	snprintf(marks, sizeof(marks), "PRAGMA application_id = %d", APPLICATION_ID);

	const char *const steps[] = {
		"PRAGMA page_size = 4096; PRAGMA auto_vacuum = INCREMENTAL",
		journal_settings(sql),
		"BEGIN IMMEDIATE",
		format_1,
		format_2,
		marks,
		"COMMIT",
	};

	for (size_t i = 0; i < ARRAY_SIZE(steps) && !sql->error; i++)
		sql_check(sql, run_script(sql, steps[i]));
	if (!sql->error)
		empty_log(link_of(sql), 0);
}

static bool is_blank(struct sql *sql)
{
	return ask(sql, "SELECT count(*) = 0 FROM sqlite_schema") &&
	       ask(sql, "PRAGMA user_version") == 0 && !sql->error;
}

static bool is_outdated(struct sql *sql)
{
	return ask(sql, "PRAGMA application_id") == APPLICATION_ID &&
	       ask(sql, "PRAGMA user_version") == 1;
}

/* One transaction, so a crash leaves the store whole in one format or the other. */
static void upgrade(struct sql *sql)
{
	const char *const steps[] = { journal_settings(sql), "BEGIN IMMEDIATE", format_2 };

	for (size_t i = 0; i < ARRAY_SIZE(steps) && !sql->error; i++)
		sql_check(sql, run_script(sql, steps[i]));
	grow_file(sql);
	if (!sql->error)
		sql_check(sql, run_script(sql, "COMMIT"));
	if (!sql->error)
		log_info("upgraded the store to format %d", SQL_FORMAT_VERSION);
}

static int check_format(struct sql *sql)
{
	struct lite_db *db = db_of(sql);
	int64_t application, version;

	if (db->base.use != SQL_INSPECT && (is_blank(sql) || is_outdated(sql))) {
		pthread_mutex_lock(&db->write_lock);
		if (is_blank(sql))
			create_tables(sql);
		else if (is_outdated(sql))
			upgrade(sql);
		pthread_mutex_unlock(&db->write_lock);
	}
	application = ask(sql, "PRAGMA application_id");
	version = ask(sql, "PRAGMA user_version");
	if (sql->error)
		return sql->error;
	if (application != APPLICATION_ID)
		return diag_fail(sql->diag, -ENOTSUP, "%s is another program's database", db->path);
	return sql_accept_version(sql, version);
}

static int set_up_link(struct sql *sql)
{
	int ret = check_format(sql);

	/* Closing would move the log of a database that is not ours into it. */
	if (ret == -ENOTSUP && wal_limit_measure(&db_of(sql)->wal_limit))
		sqlite3_db_config(link_of(sql)->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
	if (ret < 0 || sql->db->use == SQL_INSPECT)
		return ret;
	ret = run_script(sql, journal_settings(sql));
	if (ret < 0)
		return ret;
	return run_script(sql, "PRAGMA secure_delete = OFF; PRAGMA temp_store = MEMORY;"
			       "PRAGMA journal_size_limit = 16777216");
}

static int lite_connect(struct sql *sql)
{
	struct lite_link *link = calloc(1, sizeof(*link));
	int flags = SQLITE_OPEN_NOMUTEX |
		    (sql->db->use == SQL_INSPECT ? SQLITE_OPEN_READONLY
						 : SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE);
	int chunk_bytes = PAGE_BYTES; /* without one, SQLite ignores size hints */
	int ret;

	if (!link)
		return diag_nomem(sql->diag);
	sql->link = &link->base;
	ret = outcome(sql, sqlite3_open_v2(db_of(sql)->path, &link->handle, flags, NULL));
	if (ret < 0)
		return ret;
	sqlite3_extended_result_codes(link->handle, true);
	sqlite3_busy_timeout(link->handle, BUSY_TIMEOUT_MS);
	sqlite3_file_control(link->handle, NULL, SQLITE_FCNTL_CHUNK_SIZE, &chunk_bytes);
	ret = set_up_link(sql);
	if (ret != -ENOSPC || sql->db->use != SQL_LIVE)
		return ret;

	/* Even reading needs a few pages on disk, for the log's index. */
	pthread_mutex_lock(&db_of(sql)->write_lock);
	shrink_reserve(db_of(sql), RESERVE_STEP_BYTES);
	pthread_mutex_unlock(&db_of(sql)->write_lock);
	if (!sqlite3_get_autocommit(link->handle))
		return ret;
	sql->error = 0;
	return set_up_link(sql);
}

static void lite_disconnect(struct sql_link *base)
{
	struct lite_link *link = (struct lite_link *)base;

	vec_foreach (prepared, &link->prepared)
		sqlite3_finalize(prepared->statement);
	vec_free(&link->prepared);
	sqlite3_close(link->handle);
	free(link);
}

/* A link that was opened while the file was read-only would stay so. */
static bool lite_is_usable(struct sql_link *link)
{
	sqlite3 *handle = ((struct lite_link *)link)->handle;

	return sqlite3_get_autocommit(handle) && !sqlite3_db_readonly(handle, "main");
}

static int lite_begin(struct sql *sql)
{
	struct lite_db *db = db_of(sql);

	if (sql->mode == SQL_READ) {
		wal_limit_enter(&db->wal_limit, empty_long_log, sql);
		sql_run(sql, "BEGIN");
	}
	if (!sql_mode_writes(sql->mode))
		return sql->error;
	pthread_mutex_lock(&db->write_lock);
	link_of(sql)->changes_before = sqlite3_total_changes(link_of(sql)->handle);
	if (sql->mode != SQL_DELETE)
		sql_check(sql, take_reserve(db, sql->diag));
	sql_run(sql, "BEGIN IMMEDIATE");
	return sql->error;
}

/* Once its last frame is written to the log, a crash can bring a failed commit to life. */
static void commit(struct sql *sql)
{
	int code;

	if (sql->error)
		return;
	code = sqlite3_exec(link_of(sql)->handle, "COMMIT", NULL, NULL, NULL);
	sql->error = outcome(sql, code);
	if (sql->error && code != SQLITE_FULL && code != SQLITE_IOERR_WRITE && code != SQLITE_BUSY)
		sql->error = diag_wrap(sql->diag, -ECONNABORTED, "the commit is in doubt");
}

static int lite_end(struct sql *sql)
{
	struct lite_link *link = link_of(sql);
	struct diag ignored;

	finish_statement(link);
	/* As late as can be, since any other writer on a full disk takes what becomes free. */
	if (sql->mode == SQL_DELETE && link->changes_before != sqlite3_total_changes(link->handle))
		shrink_reserve(db_of(sql), RESERVE_BYTES);
	if (sql_mode_writes(sql->mode)) {
		grow_file(sql);
		commit(sql);
	}
	if (!sqlite3_get_autocommit(link->handle))
		sqlite3_exec(link->handle, "ROLLBACK", NULL, NULL, NULL);
	if (sql->mode == SQL_READ)
		wal_limit_leave(&db_of(sql)->wal_limit);
	if (!sql_mode_writes(sql->mode))
		return 0;
	if (sql->error == -ENOSPC || sql->mode == SQL_DELETE) {
		empty_log(link, 0);
		take_reserve(db_of(sql), &ignored);
	}
	pthread_mutex_unlock(&db_of(sql)->write_lock);
	return 0;
}

static int vacuum(struct sql_db *db, int pages, struct diag *diag)
{
	struct sql sql = sql_begin(db, SQL_DELETE, diag);
	char script[64];

	snprintf(script, sizeof(script), "PRAGMA incremental_vacuum(%d)", pages);
	if (!sql.error) {
		shrink_reserve(db_of(&sql), RESERVE_BYTES);
		sql_check(&sql, run_script(&sql, script));
	}
	return sql_end(&sql);
}

static int lite_reclaim(struct sql_db *db, bool thorough, struct diag *diag)
{
	struct sql sql = sql_begin(db, SQL_LOOKUP, diag);
	/* A file that was rebuilt by hand may have lost the means to shrink. */
	int64_t unused = ask(&sql, "PRAGMA auto_vacuum") ? ask(&sql, "PRAGMA freelist_count") : 0;
	int64_t pages = ask(&sql, "PRAGMA page_count");
	int64_t excess = thorough ? 0 : MAX(EXCESS_BYTES / PAGE_BYTES, pages / 4);
	int ret = sql_end(&sql);

	if (ret < 0)
		return ret;
	if (unused <= excess &&
	    wal_limit_measure(&((struct lite_db *)db)->wal_limit) <= (thorough ? 0 : EXCESS_BYTES))
		return 0;
	ret = vacuum(db, VACUUM_PAGES, diag);
	if (ret == -ENOSPC)
		ret = vacuum(db, CAREFUL_VACUUM_PAGES, diag);
	return ret < 0 ? ret : unused > excess;
}

static void lite_close(struct sql_db *base)
{
	struct lite_db *db = (struct lite_db *)base;

	free(db->path);
	free(db->log_path);
	free(db->reserve_path);
	free(db);
}

static const struct sql_driver driver = {
	.close = lite_close,
	.connect = lite_connect,
	.disconnect = lite_disconnect,
	.is_usable = lite_is_usable,
	.begin = lite_begin,
	.end = lite_end,
	.execute = lite_execute,
	.next = lite_next,
	.get_int = lite_get_int,
	.get_bytes = lite_get_bytes,
	.reclaim = lite_reclaim,
	.claim_query = "SELECT id FROM series WHERE id = ANY($1)",
	.delete_series_query = "DELETE " SQL_EMPTY_SERIES,
	.size_query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
	.faults_query = "PRAGMA integrity_check",
};

/* SQLite would open the file for reading only, and every sender would be told to retry. */
static int check_access(const char *dir, const char *file, enum sql_use use, struct diag *diag)
{
	const char *const paths[] = { dir, file };

	if (use == SQL_INSPECT)
		return access(file, R_OK) < 0 ? diag_errno(diag, "cannot read %s", file) : 0;
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		if (access(paths[i], R_OK | W_OK) < 0 && errno != ENOENT)
			return diag_errno(diag, "cannot write to %s", paths[i]);
	return 0;
}

int sql_open_sqlite(const char *dir, enum sql_use use, struct sql_db **out, struct diag *diag)
{
	struct lite_db *db = calloc(1, sizeof(*db));
	int ret;

	if (!db)
		return diag_nomem(diag);
	sql_db_init(&db->base, &driver, use);
	db->has_reserve = use == SQL_SCRATCH;
	pthread_mutex_init(&db->write_lock, NULL);
	db->path = path_join(dir, SQL_SQLITE_FILE);
	db->log_path = path_join(dir, SQL_SQLITE_LOG);
	db->reserve_path = path_join(dir, "reserve");
	wal_limit_init(&db->wal_limit, db->log_path);
	ret = db->path && db->log_path && db->reserve_path ? check_access(dir, db->path, use, diag)
							   : diag_nomem(diag);
	if (ret < 0) {
		lite_close(&db->base);
		return ret;
	}
	*out = &db->base;
	return 0;
}
