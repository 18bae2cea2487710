/* postgres.c - the SQL layer on PostgreSQL, through libpq's pipeline mode.
 *
 * Statements are sent without waiting, and their results are collected when rows are wanted or
 * before the commit, so a flush takes two round trips whatever its size. Values travel in binary
 * form. A transaction that fails closes its connection, which rolls it back from any state.
 *
 * The connection string may hold a password, so no message quotes it.
 */
#include <endian.h>
#include <libpq-fe.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/vec.h"
#include "store/driver.h"

enum {
	INT8_OID = 20,
	MAX_VALUES = 16,
	NAME_SIZE = 24,
	/* After a failed attempt to connect, callers are refused at once for this long. */
	RECONNECT_PAUSE_MS = 200,
	/* How long a silent server is waited for. Look-ups run in the daemon's event loops. */
	LOOKUP_TIMEOUT_MS = 5000,
	TIMEOUT_MS = 10 * 60 * 1000,
};

/* Advisory locks are pairs of numbers here. The first of each is "lbrd" or the one after. */
#define LOCK_REWRITES "SELECT pg_advisory_xact_lock(1818391140, 0)"
#define CLAIM_SERIES "SELECT pg_try_advisory_xact_lock(1818391141, CAST($1 % 2147483647 AS int))"

/* Adding a segment locks its series' row, through the foreign key. */
#define HOLD_SERIES \
	"SELECT 1 FROM series WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM runs WHERE series = $1)" \
	" FOR UPDATE SKIP LOCKED"

/* Users' text is bytea, which holds any bytes whatever the database's encoding. Runs are packed
 * already, and EXTERNAL keeps PostgreSQL from trying to compress them. */
static const char *const schema[] = {
	"CREATE TABLE lbrd (version bigint NOT NULL, identity bigint NOT NULL)",
	"CREATE TABLE series (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,"
	" binary_id text COLLATE \"C\" NOT NULL, labels bytea NOT NULL, kind bigint NOT NULL,"
	" event bytea NOT NULL, UNIQUE (binary_id, labels, kind, event))",
	"CREATE TABLE runs (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,"
	" series bigint NOT NULL REFERENCES series, tier bigint NOT NULL, since bigint NOT NULL,"
	" until bigint NOT NULL, tag bigint NOT NULL, first_time bigint NOT NULL,"
	" last_time bigint NOT NULL, batches bigint NOT NULL, total bigint NOT NULL,"
	" traces bigint NOT NULL, bytes bigint NOT NULL, seal bigint NOT NULL,"
	" data bytea NOT NULL)",
	"ALTER TABLE runs ALTER data SET STORAGE EXTERNAL",
	"CREATE INDEX runs_by_series ON runs (series, since)",
	"CREATE TABLE tokens (token bytea PRIMARY KEY, digest bigint NOT NULL,"
	" added bigint NOT NULL)",
	"CREATE INDEX tokens_by_age ON tokens (added)",
	"CREATE TABLE files (binary_id text COLLATE \"C\", role bigint, rank bigint NOT NULL,"
	" bytes bigint NOT NULL, hash bigint NOT NULL, added bigint NOT NULL, name bytea NOT NULL,"
	" soname bytea NOT NULL, PRIMARY KEY (binary_id, role))",
	"CREATE TABLE chunks (binary_id text COLLATE \"C\", role bigint, start bigint,"
	" data bytea NOT NULL, PRIMARY KEY (binary_id, role, start),"
	" FOREIGN KEY (binary_id, role) REFERENCES files ON DELETE CASCADE)",
	"ALTER TABLE chunks ALTER data SET STORAGE EXTERNAL",
	"CREATE TABLE imports (source bigint, binary_id text COLLATE \"C\", tag bigint NOT NULL,"
	" PRIMARY KEY (binary_id, source))",
};

struct pg_db {
	struct sql_db base;
	char *conninfo;
	_Atomic int64_t refuse_until_ms;
	atomic_bool has_warned_of_fsync;
};

struct pg_link {
	struct sql_link base;
	PGconn *connection;	    /* NULL once it has failed */
	VEC(const char *) prepared; /* compared by address, and named by index */
	PGresult *rows;
	int row;
};

static struct pg_db *db_of(const struct sql *sql)
{
	return (struct pg_db *)sql->db;
}

static struct pg_link *link_of(const struct sql *sql)
{
	return (struct pg_link *)sql->link;
}

static int describe(struct sql *sql, int error, const char *message)
{
	return diag_fail(sql->diag, error, "PostgreSQL: %.*s", (int)strcspn(message, "\n"),
			 message);
}

static int lost(struct sql *sql)
{
	return describe(sql, -EAGAIN, PQerrorMessage(link_of(sql)->connection));
}

static int refused(struct sql *sql, const PGresult *result)
{
	static const struct {
		const char *prefix;
		int error;
	} states[] = {
		{ "08", -EAGAIN },     /* connection exception */
		{ "23502", -ESTALE },  /* not_null_violation: the series was deleted just now */
		{ "23503", -ESTALE },  /* foreign_key_violation: the same race */
		{ "23505", -EEXIST },  /* unique_violation */
		{ "25", -EAGAIN },     /* read-only after a failover, or idle for too long */
		{ "40", -EAGAIN },     /* deadlock */
		{ "53100", -ENOSPC },  /* disk_full */
		{ "53", -EAGAIN },     /* other resources */
		{ "55P03", -EAGAIN },  /* lock_not_available */
		{ "57", -EAGAIN },     /* shutting down or starting */
		{ "XX001", -EBADMSG }, /* data_corrupted */
		{ "XX002", -EBADMSG }, /* index_corrupted */
	};
	const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
	int error = state ? -EIO : -EAGAIN;

	for (size_t i = 0; state && error == -EIO && i < ARRAY_SIZE(states); i++)
		if (starts_with(state, states[i].prefix))
			error = states[i].error;
	return describe(sql, error,
			state ? PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY)
			      : PQresultErrorMessage(result));
}

static int await(struct sql *sql, short events)
{
	PGconn *connection = link_of(sql)->connection;
	struct pollfd socket = { .fd = PQsocket(connection), .events = events };
	int timeout_ms = sql->mode == SQL_LOOKUP ? LOOKUP_TIMEOUT_MS : TIMEOUT_MS;

	if (socket.fd >= 0 && TEMP_FAILURE_RETRY(poll(&socket, 1, timeout_ms)) == 0) {
		db_of(sql)->refuse_until_ms = clock_ms() + timeout_ms;
		return describe(sql, -EAGAIN, "the server does not answer");
	}
	return PQconsumeInput(connection) ? 0 : lost(sql);
}

static int send_queued(struct sql *sql)
{
	for (;;) {
		int ret = PQflush(link_of(sql)->connection);

		if (ret <= 0)
			return ret < 0 ? lost(sql) : 0;
		ret = await(sql, POLLIN | POLLOUT);
		if (ret < 0)
			return ret;
	}
}

/* Waits for all that was sent, and keeps the last result. */
static int collect(struct sql *sql)
{
	struct pg_link *link = link_of(sql);
	int ret = PQpipelineSync(link->connection) ? send_queued(sql) : lost(sql);

	for (unsigned blanks = 0; ret == 0;) {
		ExecStatusType status;
		PGresult *result;

		if (PQisBusy(link->connection)) {
			ret = await(sql, POLLIN);
			continue;
		}
		/* One NULL follows each statement's result. */
		result = PQgetResult(link->connection);
		blanks = result ? 0 : blanks + 1;
		if (!result) {
			ret = blanks > 1 ? lost(sql) : 0;
			continue;
		}
		status = PQresultStatus(result);
		if (status == PGRES_PIPELINE_SYNC) {
			PQclear(result);
			break;
		}
		if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK)
			ret = refused(sql, result);
		PQclear(link->rows);
		link->rows = result;
		link->row = -1;
	}
	return ret;
}

/* A statement that fails to prepare stays listed, but its connection does not outlive that. */
static int prepare(struct sql *sql, const char *text, int count, const Oid *types,
		   char name[static NAME_SIZE])
{
	struct pg_link *link = link_of(sql);
	size_t index = 0;

	while (index < link->prepared.count && link->prepared.items[index] != text)
		index++;
	snprintf(name, NAME_SIZE, "s%zu", index);
	if (index < link->prepared.count)
		return 0;
	if (vec_push(&link->prepared, text) < 0)
		return diag_nomem(sql->diag);
	return PQsendPrepare(link->connection, name, text, count, types) ? 0 : lost(sql);
}

static int pg_execute(struct sql *sql, bool wants_rows, const char *text,
		      const struct sql_value *values)
{
	int lengths[MAX_VALUES], formats[MAX_VALUES], count = 0;
	const char *data[MAX_VALUES];
	uint64_t numbers[MAX_VALUES];
	Oid types[MAX_VALUES];
	char name[NAME_SIZE];
	size_t bytes = 0;
	int ret;

	for (; values[count].type != SQL_END; count++) {
		const struct sql_value *value = &values[count];
		bool is_int = value->type == SQL_INT;

		assert(count < MAX_VALUES);
		if (value->length > INT32_MAX)
			return describe(sql, -EIO, "a value is too long");
		numbers[count] = htobe64((uint64_t)value->number);
		/* Text and bytea have the same binary form, so the server may choose. */
		types[count] = is_int ? INT8_OID : 0;
		data[count] = is_int ? (const char *)&numbers[count] : value->data;
		lengths[count] = (int)(is_int ? sizeof(numbers[count]) : value->length);
		formats[count] = 1;
		bytes += value->length;
	}
	ret = prepare(sql, text, count, types, name);
	if (ret < 0)
		return ret;
	if (!PQsendQueryPrepared(link_of(sql)->connection, name, count, data, lengths, formats, 1))
		return lost(sql);
	if (wants_rows)
		return collect(sql);
	/* Large values must not pile up in libpq's buffer. */
	return bytes > 65536 ? send_queued(sql) : 0;
}

static int pg_next(struct sql *sql)
{
	struct pg_link *link = link_of(sql);

	return link->rows && ++link->row < PQntuples(link->rows);
}

static const void *pg_get_bytes(struct sql_link *base, int column, bool as_text, size_t *length)
{
	const struct pg_link *link = (struct pg_link *)base;

	(void)as_text; /* libpq ends every value with a NUL */
	*length = (size_t)PQgetlength(link->rows, link->row, column);
	return PQgetvalue(link->rows, link->row, column);
}

/* A boolean, or a big-endian integer of any width. */
static int64_t pg_get_int(struct sql_link *link, int column)
{
	size_t length;
	const uint8_t *bytes = pg_get_bytes(link, column, false, &length);
	uint64_t value = length && bytes[0] & 0x80 ? UINT64_MAX : 0;

	for (size_t i = 0; i < length; i++)
		value = value << 8 | bytes[i];
	return (int64_t)value;
}

static void drop_rows(struct pg_link *link)
{
	PQclear(link->rows);
	link->rows = NULL;
}

static void hang_up(struct pg_link *link)
{
	drop_rows(link);
	PQfinish(link->connection);
	link->connection = NULL;
}

static void log_notice(void *context UNUSED, const char *message)
{
	log_debug("PostgreSQL: %.*s", (int)strcspn(message, "\n"), message);
}

/* What is named before "dbname" is a default, which the user's string overrides. */
static int dial(struct sql *sql)
{
	const char *const keys[] = {
		"fallback_application_name",
		"connect_timeout",
		"keepalives_idle",
		"keepalives_interval",
		"tcp_user_timeout",
		"dbname",
		NULL,
	};
	const char *const values[] = {
		"lbrd", "3", "10", "5", "30000", db_of(sql)->conninfo, NULL
	};
	struct pg_link *link = link_of(sql);
	bool is_up = false;

	/* A server that says it is up, and then refuses us again, will go on refusing. */
	for (int64_t start_ms = clock_ms();; is_up = true) {
		link->connection = PQconnectdbParams(keys, values, 1);
		if (PQstatus(link->connection) == CONNECTION_OK)
			return 0;
		lost(sql);
		hang_up(link);
		if (is_up)
			return -EIO;
		if (clock_ms() - start_ms > RECONNECT_PAUSE_MS ||
		    PQpingParams(keys, values, 1) != PQPING_OK)
			break;
	}
	return -EAGAIN;
}

static bool has_tables(struct sql *sql)
{
	sql_query(sql, "SELECT count(*) FROM pg_class WHERE relname = 'lbrd' AND relkind = 'r'"
		       " AND pg_table_is_visible(oid)");
	return sql_next_int(sql) || sql->error;
}

static void create_tables(struct sql *sql)
{
	sql_run(sql, "BEGIN ISOLATION LEVEL READ COMMITTED");
	sql_run(sql, LOCK_REWRITES);
	if (!has_tables(sql)) {
		for (size_t i = 0; i < ARRAY_SIZE(schema); i++)
			sql_run(sql, schema[i]);
		sql_run(sql, "INSERT INTO lbrd VALUES ($1, CAST(random() * 9e18 AS bigint))",
			sql_int(SQL_FORMAT_VERSION));
	}
	sql_query(sql, "COMMIT");
}

/* The time-outs free the locks of a daemon that hangs, and those who wait for them. */
static void configure_session(struct sql *sql)
{
	sql_run(sql, "SELECT set_config('synchronous_commit', 'on', false)"
		     " WHERE current_setting('synchronous_commit') <> 'remote_apply'");
	sql_run(sql, "SET lock_timeout = '2min'");
	sql_run(sql, "SET idle_in_transaction_session_timeout = '10min'");
	/* Plans are kept, and one made while a table was small must suit it when it is large. */
	sql_run(sql, "SET enable_seqscan = off");
	sql_run(sql, "SET jit = off");
	sql_query(sql, "SELECT current_setting('fsync') = 'off'");
	if (sql_next_int(sql) && !atomic_exchange(&db_of(sql)->has_warned_of_fsync, true))
		log_warn("PostgreSQL runs with fsync = off, which no client can override; a power "
			 "cut can lose acknowledged batches");
}

static int pg_connect(struct sql *sql)
{
	struct pg_db *db = db_of(sql);
	struct pg_link *link;
	int64_t start_ms = clock_ms(), version;
	int ret;

	if (start_ms < db->refuse_until_ms)
		return describe(sql, -EAGAIN, "the server was out of reach a moment ago");
	link = calloc(1, sizeof(*link));
	if (!link)
		return diag_nomem(sql->diag);
	sql->link = &link->base;
	ret = dial(sql);
	if (ret < 0) {
		/* Callers then spend at most half of their time waiting. */
		db->refuse_until_ms = clock_ms() + MAX(RECONNECT_PAUSE_MS, clock_ms() - start_ms);
		return ret;
	}
	PQsetNoticeProcessor(link->connection, log_notice, NULL);
	if (PQsetnonblocking(link->connection, 1) < 0 || !PQenterPipelineMode(link->connection))
		return lost(sql);
	configure_session(sql);
	if (!has_tables(sql))
		create_tables(sql);
	sql_query(sql, "SELECT version FROM lbrd");
	version = sql_next_int(sql);
	drop_rows(link);
	return sql->error ? sql->error : sql_accept_version(version, sql->diag);
}

static void pg_disconnect(struct sql_link *link)
{
	hang_up((struct pg_link *)link);
	vec_free(&((struct pg_link *)link)->prepared);
	free(link);
}

/* A server has nothing to say to an idle client but goodbye. */
static bool pg_is_usable(struct sql_link *link)
{
	struct pollfd socket = { PQsocket(((struct pg_link *)link)->connection), POLLIN, 0 };

	return socket.fd >= 0 && poll(&socket, 1, 0) == 0;
}

static int pg_begin(struct sql *sql)
{
	if (sql->mode == SQL_READ)
		sql_run(sql, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
	else if (sql->mode != SQL_LOOKUP)
		sql_run(sql, "BEGIN ISOLATION LEVEL READ COMMITTED");
	if (sql->mode == SQL_REWRITE || sql->mode == SQL_DELETE)
		sql_run(sql, LOCK_REWRITES);
	return sql->error;
}

static int pg_end(struct sql *sql)
{
	bool writes = sql_mode_writes(sql->mode);

	/* Hearing from all statements first leaves only the commit itself to be in doubt. */
	if (writes && !sql->error)
		sql->error = collect(sql);
	if (sql->mode != SQL_LOOKUP && !sql->error) {
		sql_query(sql, "COMMIT");
		if (writes && sql->error)
			sql->error = diag_wrap(sql->diag, -ECONNABORTED, "the commit is in doubt");
	}
	if (sql->error)
		hang_up(link_of(sql));
	drop_rows(link_of(sql));
	return 0;
}

static void pg_close(struct sql_db *db)
{
	free(((struct pg_db *)db)->conninfo);
	free(db);
}

static const struct sql_driver driver = {
	.close = pg_close,
	.connect = pg_connect,
	.disconnect = pg_disconnect,
	.is_usable = pg_is_usable,
	.begin = pg_begin,
	.end = pg_end,
	.execute = pg_execute,
	.next = pg_next,
	.get_int = pg_get_int,
	.get_bytes = pg_get_bytes,
	.claim_query = CLAIM_SERIES,
	.hold_series_query = HOLD_SERIES,
	.size_query = "SELECT pg_database_size(current_database())",
	.faults_query = "SELECT CAST('ok' AS text)",
};

/*
 * libpq's own complaints quote the string. And a bare '@' or '/' in a URI's password moves part
 * of it into the host, port or database, which messages name; the true '@' then follows it.
 */
static int check_conninfo(const char *conninfo, struct diag *diag)
{
	PQconninfoOption *options = PQconninfoParse(conninfo, NULL);
	bool is_sound = options;

	if (starts_with(conninfo, "postgres") && strstr(conninfo, "://")) {
		const char *authority = strstr(conninfo, "://") + 3;
		const char *end = authority + strcspn(authority, "@/");

		is_sound &= !*end || !strchr(end + 1, '@');
	}
	PQconninfoFree(options);
	if (is_sound)
		return 0;
	return diag_fail(diag, -EINVAL,
			 "the PostgreSQL connection string is malformed (not shown, as it may hold "
			 "a password); write KEY=VALUE pairs, or a URI with %%40 for '@' and %%2F "
			 "for '/'");
}

int sql_open_postgres(const char *conninfo, struct sql_db **out, struct diag *diag)
{
	int ret = check_conninfo(conninfo, diag);
	struct pg_db *db;

	if (ret < 0)
		return ret;
	db = calloc(1, sizeof(*db));
	if (!db)
		return diag_nomem(diag);
	db->conninfo = strdup(conninfo);
	if (!db->conninfo) {
		free(db);
		return diag_nomem(diag);
	}
	sql_db_init(&db->base, &driver);
	*out = &db->base;
	return 0;
}
