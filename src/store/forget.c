#include "store/forget.h"

#include "base/log.h"
#include "store/files.h"
#include "store/loss_table.h"
#include "store/name_table.h"
#include "store/quota.h"
#include "store/rows.h"

/* What one step, which is one transaction, deletes: small enough not to hold up a flush, and for
 * SQLite's reserve. */
enum {
	STEP_SERIES = 32,
	STEP_SEGMENTS = 48,
	REMOTE_STEP_SEGMENTS = 16384,
	STEP_BYTES = 64 << 20,
	STEP_TOKENS = 4096,
	/* About what a segment's row and index entry take beside its data. */
	ROW_BYTES = 160,
};

struct step {
	struct store_totals windows;
	uint64_t segments, bytes; /* sums included */
	uint64_t max_segments;
};

static bool is_full(const struct step *step)
{
	return step->segments >= step->max_segments || step->bytes >= STEP_BYTES;
}

static bool is_sum(const struct segment_row *row)
{
	return row->tier != TIER_WINDOW && !row->is_damaged;
}

static bool is_selected(const struct segment_row *row, const struct store_selection *selection)
{
	return !is_sum(row) && (!selection->since || row->totals.since >= selection->since) &&
	       (!selection->until || row->totals.until <= selection->until);
}

static void delete_row(struct sql *sql, const struct segment_row *row, struct step *step)
{
	if (is_full(step))
		return;
	row_delete(sql, row);
	step->segments++;
	if (row->is_damaged)
		return;
	step->bytes += row->totals.bytes;
	if (row->tier == TIER_WINDOW)
		store_totals_add(&step->windows, &row->totals);
}

static void delete_in_series(struct sql *sql, const struct store_series *series,
			     const struct segment_rows *rows,
			     const struct store_selection *selection, struct step *step)
{
	bool has_selected = false;

	vec_foreach (row, rows)
		has_selected |= is_selected(row, selection);
	/* The sums go first, since they hold the same counts. */
	vec_foreach (row, rows)
		if (has_selected && is_sum(row))
			delete_row(sql, row, step);
	vec_foreach (row, rows)
		if (is_selected(row, selection))
			delete_row(sql, row, step);
	if (has_selected || !rows->count)
		sql_delete_empty_series(sql, series->id);
}

/* An id may have passed to another series since it was listed. */
static bool is_among(const struct store_series *listed, const struct store_series_list *current)
{
	vec_foreach (series, current)
		if (series->id == listed->id)
			return id_equal(&series->key.binary, &listed->key.binary) &&
			       strcmp(series->labels, listed->labels) == 0;
	return false;
}

/* Deletes one step of the series from *next on, and moves *next past those that are done. */
static int delete_step(struct store *store, const struct store_selection *selection,
		       const struct store_series_list *list, size_t *next,
		       struct store_totals *deleted, struct diag *diag)
{
	struct sql sql = sql_begin(store->db, SQL_DELETE, diag);
	struct step step = { .max_segments =
				     store->is_shared ? REMOTE_STEP_SEGMENTS : STEP_SEGMENTS };
	size_t count = MIN(list->count - *next, store->is_shared ? SERIES_AT_ONCE : STEP_SERIES);
	const struct store_series *listed = list->items + *next;
	struct store_series_list current = { 0 };
	struct segment_rows rows = { 0 };
	struct id_list ids = { 0 };

	for (size_t i = 0; i < count; i++)
		id_list_add(&sql, &ids, listed[i].id);
	series_select_ids(&sql, &ids, &current);
	rows_scan(&sql, listed, count, selection, &rows);
	for (size_t i = 0, at = 0; i < count && !sql.error && !is_full(&step); i++) {
		struct segment_rows own = rows_of_series(&rows, &listed[i], &at);

		if (is_among(&listed[i], &current))
			delete_in_series(&sql, &listed[i], &own, selection, &step);
		*next += !is_full(&step);
	}
	id_list_free(&ids);
	vec_free(&rows);
	store_series_list_free(&current);
	if (sql_end(&sql) == 0)
		store_totals_add(deleted, &step.windows);
	return sql.error;
}

static int delete_traces(struct store *store, const struct store_selection *selection,
			 struct store_totals *deleted, struct diag *diag)
{
	struct sql sql = sql_begin(store->db, SQL_LOOKUP, diag);
	struct store_series_list list = { 0 };
	int ret;

	series_select(&sql, selection, &list);
	ret = sql_end(&sql);
	for (size_t next = 0; next < list.count && ret == 0;)
		ret = delete_step(store, selection, &list, &next, deleted, diag);
	store_series_list_free(&list);
	return ret;
}

/* Ends a transaction whose query deletes files and returns their sizes. */
static int finish_deleting_files(struct store *store, struct sql *sql,
				 struct store_deleted *deleted)
{
	while (sql_next(sql)) {
		deleted->files++;
		deleted->file_bytes += sql_get_uint(sql, 0);
	}
	return sql_end(sql) == 0 && deleted->files ? files_remove_unwanted(store, sql->diag)
						   : sql->error;
}

static int delete_selection(struct store *store, const struct store_selection *selection,
			    struct store_deleted *deleted, struct diag *diag)
{
	int ret = delete_traces(store, selection, &deleted->traces, diag);
	struct sql sql;

	if (ret < 0)
		return ret;
	/* A roll-up may have moved some to a series that was done, or not yet there. From that
	 * one they move no further. */
	ret = delete_traces(store, selection, &deleted->traces, diag);
	if (ret < 0 || !selection->binary || (selection->labels && selection->labels[0]) ||
	    selection->since || selection->until)
		return ret;
	sql = sql_begin(store->db, SQL_DELETE, diag);
	name_table_forget(&sql, selection->binary);
	loss_table_forget(&sql, selection->binary);
	sql_query(&sql, "DELETE FROM files WHERE binary_id = $1 RETURNING bytes",
		  sql_text(selection->binary->text));
	return finish_deleting_files(store, &sql, deleted);
}

int store_forget(struct store *store, const struct store_selection *selection,
		 struct store_deleted *out, struct diag *diag)
{
	struct store_deleted deleted = { 0 };
	int ret = delete_selection(store, selection, &deleted, diag);

	store->wants_full_round = true;
	if (ret < 0)
		return ret;
	/* The full round makes up for a failure. */
	quota_load(store, true, diag);
	do
		ret = sql_reclaim(store->db, true, diag);
	while (ret > 0);
	if (ret < 0)
		log_warn("%s; the space of what was deleted is given back later", diag->text);
	*out = deleted;
	return 0;
}

/* The bare build-id of a binary's BOLTed variants, in which the last bit is flipped. */
#define FILED_BINARIES \
	"SELECT binary_id, added, bytes, substr(binary_id, 1, length(binary_id) - 1) || column2" \
	" AS bolted FROM files LEFT JOIN (VALUES ('0', '1'), ('1', '0'), ('2', '3'), ('3', '2')," \
	" ('4', '5'), ('5', '4'), ('6', '7'), ('7', '6'), ('8', '9'), ('9', '8'), ('a', 'b')," \
	" ('b', 'a'), ('c', 'd'), ('d', 'c'), ('e', 'f'), ('f', 'e')) AS flips" \
	" ON column1 = substr(binary_id, length(binary_id))"

#define LAST_WINDOW(ids) \
	" UNION ALL SELECT binary_id, (SELECT max(until) FROM series JOIN runs" \
	" ON runs.series = series.id WHERE tier = 0 AND series.binary_id " ids "), 0 FROM filed"

/* Each binary that has files, with their size and the time at which they go: that of its newest
 * file or its last window. Its variants count too, since their profiles need their original. */
#define FILE_AGES \
	"(WITH filed AS (" FILED_BINARIES ") SELECT binary_id, max(at) AS at, sum(bytes) AS bytes" \
	" FROM (SELECT binary_id, added AS at, bytes FROM filed" \
	" UNION ALL SELECT binary_id, (SELECT max(added) FROM files" \
	" WHERE files.binary_id BETWEEN bolted || '-' AND bolted || '-g'), 0 FROM filed" LAST_WINDOW( \
		"= filed.binary_id") \
		LAST_WINDOW( \
			"BETWEEN bolted AND bolted || '-g'") ") AS uses GROUP BY binary_id) AS ages"

/*
 * The earliest time up to which all must go for the rest to fit in @max_bytes; 0 if it fits.
 * Each thing is listed with the time at which it goes: a window at its end, a sum with its first
 * window, and files as above.
 */
static int64_t cutoff_for_size(struct sql *sql, uint64_t max_bytes)
{
	int64_t cutoff = 0;
	uint64_t bytes;

	sql_query(sql,
		  "SELECT CAST(sum(bytes) AS BIGINT) FROM (SELECT bytes + $1 AS bytes"
		  " FROM runs UNION ALL SELECT bytes FROM files) AS sizes",
		  sql_int(ROW_BYTES));
	bytes = (uint64_t)sql_next_int(sql);
	if (bytes <= max_bytes)
		return 0;
	sql_query(sql,
		  "SELECT at, is_sum, CAST(sum(bytes) AS BIGINT) FROM ("
		  "SELECT until AS at, 0 AS is_sum, bytes + $1 AS bytes FROM runs WHERE tier = $2"
		  " UNION ALL SELECT since, 1, bytes + $1 FROM runs WHERE tier <> $2"
		  " UNION ALL SELECT at, 0, bytes FROM " FILE_AGES
		  ") AS things GROUP BY at, is_sum ORDER BY at, is_sum",
		  sql_int(ROW_BYTES), sql_int(TIER_WINDOW));
	while (sql_next(sql)) {
		bytes -= MIN(bytes, sql_get_uint(sql, 2));
		if (sql_get_int(sql, 1))
			continue;
		cutoff = sql_get_int(sql, 0);
		if (bytes <= max_bytes)
			break;
	}
	return cutoff;
}

/* The time up to which the policy wants all deleted, or 0. */
static int find_cutoff(struct store *store, const struct store_policy *policy, int64_t now,
		       int64_t *out, struct diag *diag)
{
	struct sql sql = sql_begin(store->db, SQL_READ, diag);
	int64_t oldest, by_size;

	sql_query(&sql,
		  "SELECT min(at) FROM (SELECT min(until) AS at FROM runs WHERE tier = $1"
		  " UNION ALL SELECT min(at) FROM " FILE_AGES ") AS oldest",
		  sql_int(TIER_WINDOW));
	oldest = sql_next_int(&sql);
	*out = 0;
	if (oldest && policy->max_age_s && oldest <= now - policy->max_age_s)
		*out = now - policy->max_age_s;
	by_size = policy->max_bytes ? cutoff_for_size(&sql, policy->max_bytes) : 0;
	*out = MAX(*out, by_size);
	return sql_end(&sql);
}

int forget_by_retention(struct store *store, int64_t now, struct diag *diag)
{
	struct store_policy policy = store_policy(store);
	struct store_selection expired = { 0 };
	struct store_deleted deleted = { 0 };
	struct sql sql;
	int ret;

	if (!policy.max_age_s && !policy.max_bytes)
		return 0;
	ret = find_cutoff(store, &policy, now, &expired.until, diag);
	if (ret < 0 || !expired.until)
		return ret;
	ret = delete_traces(store, &expired, &deleted.traces, diag);
	if (ret < 0)
		return ret;
	sql = sql_begin(store->db, SQL_DELETE, diag);
	sql_query(&sql,
		  "DELETE FROM files WHERE binary_id IN (SELECT binary_id FROM " FILE_AGES
		  " WHERE at <= $1) RETURNING bytes",
		  sql_int(expired.until));
	ret = finish_deleting_files(store, &sql, &deleted);
	if (ret < 0 || !(deleted.traces.segments + deleted.files))
		return ret;
	log_info("retention deleted %" PRIu64 " segments and %" PRIu64 " files, %" PRIu64
		 " bytes in all",
		 deleted.traces.segments, deleted.files, deleted.traces.bytes + deleted.file_bytes);
	store->wants_full_round = true;
	return 1;
}

static int count_expired(struct store *store, int64_t until, struct store_deleted *out,
			 struct diag *diag)
{
	struct sql sql = sql_begin(store->db, SQL_READ, diag);

	sql_query(
		&sql,
		"SELECT * FROM (SELECT count(*), CAST(sum(batches) AS BIGINT), CAST(sum(bytes) AS BIGINT)"
		" FROM runs WHERE tier = $2 AND until <= $1) AS windows,"
		" (SELECT count(*), CAST(sum(bytes) AS BIGINT) FROM files WHERE binary_id IN"
		" (SELECT binary_id FROM " FILE_AGES " WHERE at <= $1)) AS expired",
		sql_int(until), sql_int(TIER_WINDOW));
	if (sql_next(&sql))
		*out = (struct store_deleted){
			.traces = { .segments = sql_get_uint(&sql, 0),
				    .batches = sql_get_uint(&sql, 1),
				    .bytes = sql_get_uint(&sql, 2) },
			.files = sql_get_uint(&sql, 3),
			.file_bytes = sql_get_uint(&sql, 4),
		};
	return sql_end(&sql);
}

int store_preview_retention(const struct store_options *options, struct store_deleted *out,
			    int64_t *until, struct diag *diag)
{
	struct store *store;
	int ret = store_attach(options, SQL_INSPECT, &store, diag);

	if (ret < 0)
		return ret;
	ret = find_cutoff(store, &options->policy, time(NULL), until, diag);
	if (ret < 0)
		goto out;
	ret = count_expired(store, *until, out, diag);
out:
	store_close(store);
	return ret;
}

int forget_old_tokens(struct store *store, int64_t now, struct diag *diag)
{
	int64_t lifetime_s = store_policy(store).token_lifetime_s;
	struct sql sql;
	bool is_due;

	if (!lifetime_s)
		return 0;
	sql = sql_begin(store->db, SQL_LOOKUP, diag);
	sql_query(&sql, "SELECT 1 FROM tokens WHERE added < $1 LIMIT 1", sql_int(now - lifetime_s));
	is_due = sql_next(&sql);
	if (sql_end(&sql) < 0 || !is_due)
		return sql.error;
	sql = sql_begin(store->db, SQL_REWRITE, diag);
	sql_run(&sql,
		"DELETE FROM tokens WHERE token IN"
		" (SELECT token FROM tokens WHERE added < $1 LIMIT $2)",
		sql_int(now - lifetime_s), sql_int(STEP_TOKENS));
	return sql_end(&sql) < 0 ? sql.error : 1;
}
