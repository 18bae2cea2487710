#include "store/compact.h"

#include "store/fetch.h"
#include "store/window.h"
#include "trace/labels.h"

enum {
	/* A segment is rewritten for smaller ones once they are this fraction of its size. */
	REWRITE_RATIO = 8,
	/* A sum is worth its space if it saves reading this many segments. */
	SUM_MIN_PARTS = 4,
	/* Batches still come in for a window this long after its end. */
	SETTLE_S = 60,
	/* What one call may read, with a commit counted as COMMIT_BYTES. */
	BUDGET_BYTES = 16 << 20,
	COMMIT_BYTES = 256 << 10,
};

/* The spans of the sums, by tier. The last is all of time. */
static const int64_t sum_widths_s[] = { 0, HOUR_S, DAY_S, 32 * DAY_S, INT64_MAX };

struct compaction {
	struct store *store;
	int64_t now;
	bool thorough;
	struct store_series_list found; /* the series, unless it is gone */
	struct store_series rolled_up;	/* the same without the labels to drop */
	struct labels rolled_up_labels;
	struct segment_rows rows;
	uint64_t spent_bytes;
	int damage; /* the first, which `report` describes */
	struct diag *report;
	struct diag diag;
};

static bool has_budget(const struct compaction *job)
{
	return job->spent_bytes < BUDGET_BYTES;
}

static int load(struct compaction *job, int64_t id)
{
	struct sql sql = sql_begin(job->store->db, SQL_READ, &job->diag);
	struct id_list ids = { 0 };

	store_series_list_free(&job->found);
	job->rows.count = 0;
	id_list_add(&sql, &ids, id);
	series_select_ids(&sql, &ids, &job->found);
	id_list_free(&ids);
	vec_foreach (series, &job->found) {
		rows_select(&sql, series, 1, &(struct store_selection){ 0 }, &job->rows);
		if (!sql.error)
			sql_check(&sql,
				  labels_parse(series->labels, &job->rolled_up_labels, &job->diag));
		labels_drop(&job->rolled_up_labels, store_policy(job->store).drop_labels);
		job->rolled_up = (struct store_series){ .key = series->key,
							.labels = job->rolled_up_labels.text };
	}
	return sql_end(&sql);
}

/* Fails the transaction if a row is gone: another daemon or a delete came first. */
static void require(struct sql *sql, bool is_there)
{
	if (!is_there)
		sql_fail(sql, -ESTALE, "a segment was deleted meanwhile");
}

/* Reads and encodes the total of @parts, as the data of *merged. */
static int merge(struct compaction *job, const struct segment_row *parts, size_t count,
		 struct segment_row *merged, struct writer *data)
{
	struct sql sql = sql_begin(job->store->db, SQL_READ, &job->diag);
	struct trace_list traces = { 0 };
	struct fetcher fetcher = { .sql = &sql };
	int ret;

	fetcher_plan_sum(&fetcher, parts, count);
	ret = sql.error ? sql.error : fetcher_sum(&fetcher, parts, count, &traces);
	fetcher_clear(&fetcher);
	/* The parts were listed before this snapshot, so one that is missing is no damage. */
	if (ret == -EBADMSG)
		require(&sql, rows_exist(&sql, parts, count));
	sql_check(&sql, ret);
	if (sql_end(&sql) == 0)
		sql_check(&sql, row_encode(merged, &traces, data, &job->diag));
	vec_free(&traces);
	return sql.error;
}

/* A step that lost a race is not needed, and damage must not hold up the other windows. */
static int tolerate(struct compaction *job, int ret)
{
	if (ret == -EBADMSG && !job->damage) {
		job->damage = ret;
		*job->report = job->diag;
	}
	return ret == -ESTALE || ret == -EBADMSG ? 0 : ret;
}

static int replace_segments(struct compaction *job, const struct segment_rows *parts,
			    const struct store_series *series, struct window window)
{
	struct segment_row merged = rows_total(parts->items, parts->count);
	uint64_t cost_bytes = merged.totals.bytes + COMMIT_BYTES;
	struct writer data = { 0 };
	struct sql sql;
	int ret = merge(job, parts->items, parts->count, &merged, &data);

	if (ret < 0)
		goto out;
	merged.series = series;
	merged.epoch = parts->items[0].epoch;
	merged.totals.since = window.since;
	merged.totals.until = window.until;
	sql = sql_begin(job->store->db, SQL_REWRITE, &job->diag);
	require(&sql, rows_delete(&sql, parts->items, parts->count) == parts->count);
	row_insert(&sql, &merged, (struct segment){ data.data, data.length });
	ret = sql_end(&sql);
	job->spent_bytes += cost_bytes;
out:
	writer_free(&data);
	return tolerate(job, ret);
}

DEFINE_RISING_ORDER(compare_sizes, struct segment_row, totals.bytes)

/* Keeps the smallest of a window's segments, as far as merging them pays or @takes_all. */
static void choose_parts(struct segment_rows *parts, bool takes_all)
{
	uint64_t bytes = 0;
	size_t chosen = 0;

	vec_sort(parts, compare_sizes);
	for (size_t i = 0; i < parts->count; i++) {
		uint64_t size = parts->items[i].totals.bytes;

		if (i && bytes + size > SEGMENT_MAX_BYTES)
			break;
		if (!i || takes_all || size <= REWRITE_RATIO * bytes)
			chosen = i + 1;
		bytes += size;
	}
	parts->count = chosen;
}

static bool is_at(const struct segment_row *row, struct window window)
{
	return row->totals.since == window.since && row->totals.until == window.until;
}

/* Merges segments of one epoch that all belong in @window. */
static int compact_epoch(struct compaction *job, struct segment_rows *parts, struct window window)
{
	const struct store_series *series = parts->items[0].series;
	bool changes_series = window.until - window.since >= HOUR_S &&
			      strcmp(series->labels, job->rolled_up.labels) != 0;
	bool moves = changes_series;

	vec_foreach (part, parts)
		moves |= !is_at(part, window);
	choose_parts(parts, moves || (job->thorough && window.until <= job->now));
	if (parts->count == 1 && !changes_series && is_at(&parts->items[0], window))
		return 0;
	return replace_segments(job, parts, changes_series ? &job->rolled_up : series, window);
}

DEFINE_RISING_ORDER(compare_epochs, struct segment_row, epoch)

static int compact_window(struct compaction *job, struct segment_rows *rows, struct window window)
{
	vec_sort(rows, compare_epochs);
	for (size_t first = 0, end = 0; first < rows->count; first = end) {
		int ret;

		while (end < rows->count && rows->items[end].epoch == rows->items[first].epoch)
			end++;
		ret = compact_epoch(
			job, &(struct segment_rows){ rows->items + first, end - first, 0 }, window);
		if (ret < 0)
			return ret;
	}
	return 0;
}

/* A clock that steps back must not make a window narrower than its traces. */
static struct window window_for(const struct segment_row *row, int64_t now)
{
	struct window due = window_at(row->totals.since, now);

	return due.until - due.since >= row->totals.until - row->totals.since
		       ? due
		       : (struct window){ row->totals.since, row->totals.until };
}

static int compact_windows(struct compaction *job)
{
	const struct segment_rows *rows = &job->rows;
	struct segment_rows parts = { 0 };
	int ret = vec_reserve(&parts, rows->count) < 0 ? diag_nomem(&job->diag) : 0;

	for (size_t next = 0; next < rows->count && ret == 0 && has_budget(job);) {
		struct window window = { 0 };

		for (parts.count = 0; next < rows->count; next++) {
			const struct segment_row *row = &rows->items[next];

			if (row->tier != TIER_WINDOW)
				continue;
			if (!parts.count)
				window = window_for(row, job->now);
			else if (row->totals.until > window.until)
				break;
			parts.items[parts.count++] = *row;
		}
		if (parts.count)
			ret = compact_window(job, &parts, window);
	}
	vec_free(&parts);
	return ret;
}

static bool is_worth_a_sum(const struct segment_rows *cover)
{
	vec_foreach (part, cover)
		if (part->totals.bytes >= SEGMENT_MAX_BYTES / 2)
			return false;
	return cover->count >= SUM_MIN_PARTS;
}

/* Stores the sum of @rows in place of the others of its tier there, if that saves reading. */
static int replace_sum(struct compaction *job, const struct segment_row *rows, size_t count,
		       int64_t tier)
{
	struct segment_row sum = rows_total(rows, count);
	struct segment_rows cover = { 0 };
	struct writer data = { 0 };
	struct sql sql;
	int ret = rows_cover(rows, count, true, &cover) < 0 ? diag_nomem(&job->diag) : 0;

	if (ret < 0 || !is_worth_a_sum(&cover))
		goto out;
	ret = merge(job, rows, count, &sum, &data);
	if (ret < 0)
		goto out;
	sum.tier = tier;
	sql = sql_begin(job->store->db, SQL_REWRITE, &job->diag);
	/* It must not bring back what was forgotten meanwhile. */
	require(&sql, rows_exist(&sql, cover.items, cover.count));
	vec_foreach (part, &cover)
		job->spent_bytes += part->totals.bytes;
	for (size_t i = 0; i < count; i++)
		if (rows[i].tier == tier)
			row_delete(&sql, &rows[i]);
	row_insert(&sql, &sum, (struct segment){ data.data, data.length });
	ret = sql_end(&sql);
	job->spent_bytes += COMMIT_BYTES;
out:
	writer_free(&data);
	vec_free(&cover);
	return tolerate(job, ret);
}

/* Sums each span of the tier that has settled. All of time is summed as far as it has. */
static int sum_tier(struct compaction *job, int64_t tier)
{
	int64_t settled = window_around(job->now - SETTLE_S, STORE_WINDOW_S).since;
	const struct segment_row *rows = job->rows.items;
	size_t count = job->rows.count;
	int ret = 0;

	for (size_t first = 0, end = 0; first < count && ret == 0 && has_budget(job); first = end) {
		int64_t until = window_around(rows[first].totals.since, sum_widths_s[tier]).until;

		until = until == INT64_MAX ? settled : until;
		while (end < count && rows[end].totals.since < until)
			end++;
		if (until > settled || end == first)
			break;
		ret = replace_sum(job, rows + first, end - first, tier);
	}
	return ret;
}

static bool is_useless_sum(const struct segment_rows *rows, size_t index)
{
	size_t windows;

	return rows->items[index].tier != TIER_WINDOW &&
	       (!rows_spanned(rows->items + index, rows->count - index, &windows) ||
		windows < SUM_MIN_PARTS);
}

static int drop_useless(struct compaction *job)
{
	const struct segment_rows *rows = &job->rows;
	size_t first = 0;
	struct sql sql;

	while (first < rows->count && !is_useless_sum(rows, first))
		first++;
	if (!job->found.count || (rows->count && first == rows->count))
		return 0;
	sql = sql_begin(job->store->db, SQL_REWRITE, &job->diag);
	for (size_t i = first; i < rows->count; i++)
		if (is_useless_sum(rows, i))
			row_delete(&sql, &rows->items[i]);
	sql_delete_empty_series(&sql, job->found.items[0].id);
	return sql_end(&sql);
}

/* Each stage builds on what the one before it stored. */
static int run_stages(struct compaction *job, int64_t id)
{
	const int64_t tiers = ARRAY_SIZE(sum_widths_s);
	int ret = load(job, id);

	if (ret < 0)
		return ret;
	for (int64_t tier = TIER_WINDOW; tier < tiers && has_budget(job); tier++) {
		uint64_t spent_before = job->spent_bytes;

		ret = tier == TIER_WINDOW ? compact_windows(job) : sum_tier(job, tier);
		if (ret < 0)
			return ret;
		ret = job->spent_bytes != spent_before ? load(job, id) : 0;
		if (ret < 0)
			return ret;
	}
	return drop_useless(job);
}

int compact_series(struct store *store, int64_t series, int64_t now, bool thorough,
		   struct diag *diag)
{
	struct compaction job = {
		.store = store, .now = now, .thorough = thorough, .report = diag
	};
	struct sql claim = sql_begin(store->db, SQL_CLAIM, &job.diag);
	int ret;

	/* Only to save work: two daemons that compact one series at once do no harm. */
	if (sql_claim(&claim, series))
		sql_check(&claim, run_stages(&job, series));
	ret = sql_end(&claim);
	store_series_list_free(&job.found);
	vec_free(&job.rows);
	if (ret < 0) {
		*diag = job.diag;
		return ret;
	}
	return has_budget(&job) ? job.damage : 1;
}
