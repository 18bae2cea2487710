/* postgres.c - the SQL layer on PostgreSQL, through libpq's pipeline mode.
 *
 * Statements are sent without waiting, and their results are collected when rows are wanted or
 * before the commit, so a flush takes two round trips whatever its size. Values travel in binary
 * form. A connection is closed when its server fails or is silent, and kept after any other
 * failure.
 *
 * The connection string may hold a password, so no message quotes it.
 */
#include <endian.h>
#include <libpq-fe.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/vec.h"
#include "base/writer.h"
#include "store/driver.h"

enum {
	BYTEA_OID = 17,
	INT8_OID = 20,
	MAX_VALUES = 24,
	NAME_SIZE = 24,
	/* After a failed attempt to connect, callers are refused at once for this long. */
	RECONNECT_PAUSE_MS = 200,
	/* How long a silent server is waited for: by a look-up or during a stop, and otherwise. */
	SHORT_TIMEOUT_MS = 5000,
	TIMEOUT_MS = 10 * 60 * 1000,
};

/* Advisory locks are pairs of numbers here. The first of each is "lbrd" or the one after. */
#define LOCK_REWRITES "SELECT pg_advisory_xact_lock(1818391140, 0)"
/* Series share a few locks, since the server has room for only some thousands. */
#define CLAIM_SERIES \
	"SELECT id FROM unnest(CAST($1 AS bigint[])) AS id" \
	" WHERE pg_try_advisory_xact_lock(1818391141, CAST(id % 256 AS int))"

/* Adding a segment locks its series' row, through the foreign key. This runs twice: first to take
 * the lock, and then within the delete, which so sees all segments that were added before that. */
#define HOLD_SERIES "SELECT id " SQL_EMPTY_SERIES " FOR UPDATE SKIP LOCKED"

/* Users' text is bytea, which holds any bytes whatever the database's encoding. Runs are packed
 * already, and EXTERNAL keeps PostgreSQL from trying to compress them. */
static const char *const format_1[] = {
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
	"INSERT INTO lbrd VALUES (1, CAST(random() * 9e18 AS bigint))",
};

static const char *const format_2[] = {
	"ALTER TABLE lbrd ADD epoch bigint NOT NULL DEFAULT 0",
	"UPDATE lbrd SET version = 2, epoch = CAST(random() * 4e18 AS bigint) + 2",
	"ALTER TABLE runs ADD epoch bigint NOT NULL DEFAULT 0,"
	" ADD cpu_ns bigint NOT NULL DEFAULT 0, ADD cpu_counts bigint NOT NULL DEFAULT 0",
	/* A daemon of format 1 that is still connected can then add nothing. */
	"ALTER TABLE runs ALTER epoch DROP DEFAULT",
	"ALTER TABLE files ADD code_hash bigint NOT NULL DEFAULT 0",
	"CREATE TABLE names (binary_id text COLLATE \"C\", kind bigint, name bytea,"
	" added bigint NOT NULL, PRIMARY KEY (binary_id, kind, name))",
	"CREATE INDEX names_by_name ON names (name)",
	SQL_FILL_NAMES,
	"CREATE TABLE programs (binary_id text COLLATE \"C\" PRIMARY KEY, name bytea NOT NULL,"
	" added bigint NOT NULL)",
	"CREATE INDEX programs_by_name ON programs (name)",
	"CREATE TABLE losses (id bigint, epoch bigint, time bigint,"
	" binary_id text COLLATE \"C\" NOT NULL, name bytea NOT NULL, labels bytea NOT NULL,"
	" reason bytea NOT NULL, samples bigint NOT NULL, PRIMARY KEY (time, id, epoch))",
	"CREATE TABLE events (id bigint PRIMARY KEY, is_refusal bigint NOT NULL,"
	" time bigint NOT NULL, outcome bigint NOT NULL, binary_id text COLLATE \"C\" NOT NULL,"
	" labels bytea NOT NULL, reason bytea NOT NULL, requests bigint NOT NULL)",
	"CREATE INDEX events_by_age ON events (is_refusal, time)",
};

struct pg_db {
	struct sql_db base;
	char *conninfo;
	_Atomic int64_t refuse_until_ms;
	atomic_bool has_warned_of_fsync;
	int stop_fd; /* readable once the daemon stops */
};

struct pg_link {
	struct sql_link base;
	PGconn *connection;	    /* NULL once it has failed */
	VEC(const char *) prepared; /* compared by address, and named by index */
	size_t confirmed;	    /* how many of those the server is known to have */
	bool is_broken;
	VEC(PGresult *) results; /* of the query: one for each time that it ran */
	size_t result;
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

static void drop_rows(struct pg_link *link)
{
	vec_foreach (result, &link->results)
		PQclear(*result);
	vec_free(&link->results);
	link->result = 0;
	link->row = -1;
}

static int describe(struct sql *sql, int error, const char *message)
{
	if (error == -EAGAIN && sql->link)
		link_of(sql)->is_broken = true;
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
	struct pollfd fds[] = { { PQsocket(connection), events, 0 },
				{ db_of(sql)->stop_fd, POLLIN, 0 } };
	int timeout_ms = sql->mode == SQL_LOOKUP ? SHORT_TIMEOUT_MS : TIMEOUT_MS;
	long ready;

	if (fds[0].fd < 0)
		return lost(sql);
	ready = TEMP_FAILURE_RETRY(poll(fds, ARRAY_SIZE(fds), timeout_ms));
	if (fds[1].revents && sql->mode != SQL_LOOKUP && sql->mode != SQL_APPEND)
		return describe(sql, -EAGAIN, "lbrd is stopping");
	if (fds[1].revents)
		ready = TEMP_FAILURE_RETRY(poll(fds, 1, SHORT_TIMEOUT_MS));
	if (ready == 0) {
		db_of(sql)->refuse_until_ms = clock_ms() + SHORT_TIMEOUT_MS;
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

/* *out is NULL after a failure. */
static int next_result(struct sql *sql, PGresult **out)
{
	PGconn *connection = link_of(sql)->connection;

	/* One NULL follows each statement's result. */
	for (int tries = 0; tries < 2; tries++) {
		*out = NULL;
		while (PQisBusy(connection)) {
			int ret = await(sql, POLLIN);

			if (ret < 0)
				return ret;
		}
		*out = PQgetResult(connection);
		if (*out)
			return 0;
	}
	return lost(sql);
}

/* The server skips all that follows a failure, so statements that were prepared in the same go are
 * prepared again, under new names. */
static void confirm_prepared(struct pg_link *link, bool has_failed)
{
	for (; link->confirmed < link->prepared.count; link->confirmed++)
		if (has_failed)
			link->prepared.items[link->confirmed] = NULL;
}

/* There is room for @limit. */
static void keep_result(struct pg_link *link, PGresult *result, size_t limit)
{
	PGresult **results = link->results.items;

	if (link->results.count == limit) {
		PQclear(results[0]);
		memmove(results, results + 1, --link->results.count * sizeof(PGresult *));
	}
	results[link->results.count++] = result;
}

/* Waits for all that was sent, and keeps the last @wanted results, at least one. */
static int collect(struct sql *sql, size_t wanted)
{
	struct pg_link *link = link_of(sql);
	int ret;

	drop_rows(link);
	/* Results that are left unread would be taken for the next statement's. */
	if (vec_reserve(&link->results, wanted) < 0) {
		link->is_broken = true;
		return diag_nomem(sql->diag);
	}
	ret = PQpipelineSync(link->connection) ? send_queued(sql) : lost(sql);
	while (!link->is_broken) {
		ExecStatusType status;
		PGresult *result;
		int failure = next_result(sql, &result);

		if (failure < 0)
			return failure;
		status = PQresultStatus(result);
		if (status == PGRES_PIPELINE_SYNC) {
			PQclear(result);
			break;
		}
		if (ret == 0 && status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK)
			ret = refused(sql, result);
		keep_result(link, result, wanted);
	}
	confirm_prepared(link, ret < 0);
	return ret;
}

static void put_be32(struct writer *out, size_t value)
{
	uint32_t big = htobe32((uint32_t)value);

	writer_bytes(out, &big, sizeof(big));
}

/* An array in binary form: its dimensions, flags, type, length and first index, and its values. */
static void encode_list(const struct sql_value *list, struct writer *out)
{
	const struct sql_value *values = list->data;
	const size_t head[] = { 1, 0, values->type == SQL_INT ? INT8_OID : BYTEA_OID, list->length,
				1 };

	for (size_t i = 0; i < ARRAY_SIZE(head); i++)
		put_be32(out, head[i]);
	for (const struct sql_value *value = values; value < values + list->length; value++) {
		uint64_t number = htobe64((uint64_t)value->number);
		size_t length = value->type == SQL_INT ? sizeof(number) : value->length;

		put_be32(out, length);
		writer_bytes(out, value->type == SQL_INT ? &number : value->data, length);
	}
}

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

/* @first takes the place of values[0]. */
static int send_statement(struct sql *sql, const char *text, const struct sql_value *values,
			  struct sql_value first)
{
	int lengths[MAX_VALUES], formats[MAX_VALUES], count = 0;
	const char *data[MAX_VALUES];
	uint64_t numbers[MAX_VALUES];
	Oid types[MAX_VALUES];
	char name[NAME_SIZE];
	size_t bytes = 0;
	int ret;

	for (; values[count].type != SQL_END; count++) {
		const struct sql_value *value = count ? &values[count] : &first;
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
	/* Large values must not pile up in libpq's buffer. */
	return bytes > 65536 ? send_queued(sql) : 0;
}

static int send_with_array(struct sql *sql, const char *text, const struct sql_value *values)
{
	struct writer array = { 0 };
	int ret;

	encode_list(values, &array);
	ret = array.error ? diag_nomem(sql->diag)
			  : send_statement(sql, text, values, sql_blob(array.data, array.length));
	writer_free(&array);
	return ret;
}

static int pg_execute(struct sql *sql, bool wants_rows, const char *text,
		      const struct sql_value *values)
{
	bool is_list = values->type == SQL_LIST;
	const struct sql_value *firsts = is_list ? values->data : values;
	size_t runs = is_list ? values->length : 1;
	int ret = 0;

	if (!runs) {
		drop_rows(link_of(sql));
		return 0;
	}
	if (is_list && firsts->type != SQL_TEXT) {
		ret = send_with_array(sql, text, values);
		runs = 1;
	} else {
		for (size_t i = 0; i < runs && ret == 0; i++)
			ret = send_statement(sql, text, values, firsts[i]);
	}
	return ret < 0 || !wants_rows ? ret : collect(sql, runs);
}

static int pg_next(struct sql *sql)
{
	struct pg_link *link = link_of(sql);

	for (; link->result < link->results.count; link->result++, link->row = -1)
		if (++link->row < PQntuples(link->results.items[link->result]))
			return 1;
	return 0;
}

static const void *pg_get_bytes(struct sql_link *base, int column, bool as_text, size_t *length)
{
	const struct pg_link *link = (struct pg_link *)base;
	const PGresult *result = link->results.items[link->result];

	(void)as_text; /* libpq ends every value with a NUL */
	*length = (size_t)PQgetlength(result, link->row, column);
	return PQgetvalue(result, link->row, column);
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
static int dial(struct sql *sql, const char *session)
{
	const char *const keys[] = {
		"fallback_application_name",
		"connect_timeout",
		"keepalives_idle",
		"keepalives_interval",
		"tcp_user_timeout",
		"target_session_attrs",
		"dbname",
		NULL,
	};
	const char *const values[] = {
		"lbrd", "3", "10", "5", "30000", session, db_of(sql)->conninfo, NULL
	};
	struct pg_link *link = link_of(sql);
	bool is_up = false;

	/* A server that says it is up, and then refuses us again, will go on refusing. */
	for (int64_t start_ms = clock_ms();; is_up = true) {
		link->connection = PQconnectdbParams(keys, values, 1);
		link->is_broken = false;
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

/* Of several hosts, only the primary will do. That there is none is a failover under way. */
static int dial_primary(struct sql *sql)
{
	int ret = dial(sql, "read-write");

	if (ret != -EIO)
		return ret;
	ret = dial(sql, "any");
	return ret < 0 ? ret : describe(sql, -EAGAIN, "no server takes writes");
}

static bool has_tables(struct sql *sql)
{
	sql_query(sql, "SELECT count(*) FROM pg_class WHERE relname = 'lbrd' AND relkind = 'r'"
		       " AND pg_table_is_visible(oid)");
	return sql_next_int(sql) || sql->error;
}

/* 0 if there are no tables yet. */
static int64_t read_version(struct sql *sql)
{
	if (!has_tables(sql))
		return 0;
	sql_query(sql, "SELECT version FROM lbrd");
	return sql_next_int(sql);
}

/* One transaction, so a crash leaves the store whole in one format or the other. A new store is
 * made in format 1 and then upgraded, so that all stores are alike. */
static void upgrade(struct sql *sql)
{
	int64_t version;

	sql_run(sql, "BEGIN ISOLATION LEVEL READ COMMITTED");
	sql_run(sql, LOCK_REWRITES);
	version = read_version(sql);
	for (size_t i = 0; version < 1 && i < ARRAY_SIZE(format_1); i++)
		sql_run(sql, format_1[i]);
	for (size_t i = 0; version < 2 && i < ARRAY_SIZE(format_2); i++)
		sql_run(sql, format_2[i]);
	sql_query(sql, "COMMIT");
	if (version == 1 && !sql->error)
		log_info("upgraded the store to format %d", SQL_FORMAT_VERSION);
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
	ret = dial_primary(sql);
	if (ret < 0) {
		/* Callers then spend at most half of their time waiting. */
		db->refuse_until_ms = clock_ms() + MAX(RECONNECT_PAUSE_MS, clock_ms() - start_ms);
		return ret;
	}
	PQsetNoticeProcessor(link->connection, log_notice, NULL);
	if (PQsetnonblocking(link->connection, 1) < 0 || !PQenterPipelineMode(link->connection))
		return lost(sql);
	configure_session(sql);
	version = read_version(sql);
	if (version < SQL_FORMAT_VERSION && db->base.use != SQL_INSPECT) {
		upgrade(sql);
		version = read_version(sql);
	}
	if (!version && db->base.use == SQL_INSPECT)
		sql_fail(sql, -ENOENT, "the database is empty");
	drop_rows(link);
	return sql->error ? sql->error : sql_accept_version(sql, version);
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

/* The first failure stays the one that is described. */
static void roll_back(const struct sql *failed)
{
	struct pg_link *link = link_of(failed);
	struct sql sql = *failed;
	struct diag ignored;

	sql.diag = &ignored;
	sql.error = 0;
	if (!link->is_broken && sql.mode != SQL_LOOKUP)
		collect(&sql, 1);
	if (!link->is_broken && sql.mode != SQL_LOOKUP)
		sql_query(&sql, "ROLLBACK");
	if (link->is_broken || sql.error)
		hang_up(link);
}

static int pg_end(struct sql *sql)
{
	bool writes = sql_mode_writes(sql->mode);

	/* Hearing from all statements first leaves only the commit itself to be in doubt. */
	if (writes && !sql->error)
		sql->error = collect(sql, 1);
	if (sql->mode != SQL_LOOKUP && !sql->error) {
		sql_query(sql, "COMMIT");
		if (writes && sql->error)
			sql->error = diag_wrap(sql->diag, -ECONNABORTED, "the commit is in doubt");
	}
	if (sql->error)
		roll_back(sql);
	drop_rows(link_of(sql));
	return 0;
}

static void pg_interrupt(struct sql_db *db)
{
	eventfd_write(((struct pg_db *)db)->stop_fd, 1);
}

static void pg_close(struct sql_db *db)
{
	if (((struct pg_db *)db)->stop_fd >= 0)
		close(((struct pg_db *)db)->stop_fd);
	free(((struct pg_db *)db)->conninfo);
	free(db);
}

static const struct sql_driver driver = {
	.close = pg_close,
	.interrupt = pg_interrupt,
	.max_links = { [SQL_POOL_LOOKUPS] = 4, [SQL_POOL_READS] = 8, [SQL_POOL_WRITES] = 4 },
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
	.block_appends_query = "LOCK TABLE runs IN SHARE MODE",
	.delete_series_query = "DELETE FROM series WHERE id = (" HOLD_SERIES ")",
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

int sql_open_postgres(const char *conninfo, enum sql_use use, struct sql_db **out,
		      struct diag *diag)
{
	int ret = check_conninfo(conninfo, diag);
	struct pg_db *db;

	if (ret < 0)
		return ret;
	db = calloc(1, sizeof(*db));
	if (!db)
		return diag_nomem(diag);
	db->conninfo = strdup(conninfo);
	db->stop_fd = eventfd(0, EFD_CLOEXEC);
	if (!db->conninfo || db->stop_fd < 0) {
		ret = diag_errno(diag, "cannot prepare for PostgreSQL");
		pg_close(&db->base);
		return ret;
	}
	sql_db_init(&db->base, &driver, use);
	*out = &db->base;
	return 0;
}
