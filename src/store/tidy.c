#include "store/tidy.h"

#include "store/rows.h"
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
static const int64_t sum_widths_s[] = { 0, HOUR_S, DAY_S, INT64_C(32) * DAY_S, INT64_MAX };

struct tidy {
	struct store *store;
	int64_t now;
	bool thorough;
	struct series_list found; /* the series, unless it is gone */
	struct series rolled_up;  /* the same without the labels to drop */
	struct labels rolled_up_labels;
	struct segment_rows rows;
	uint64_t spent_bytes;
	int damage; /* the first, which `report` describes */
	struct diag *report;
	struct diag diag;
};

static bool has_budget(const struct tidy *tidy)
{
	return tidy->spent_bytes < BUDGET_BYTES;
}

static int load(struct tidy *tidy, int64_t id)
{
	struct sql sql = sql_begin(tidy->store->db, SQL_READ, &tidy->diag);

	series_list_free(&tidy->found);
	tidy->rows.count = 0;
	series_select_id(&sql, id, &tidy->found);
	vec_foreach (series, &tidy->found) {
		rows_select(&sql, series, &(struct store_selection){ 0 }, &tidy->rows);
		if (!sql.error)
			sql_check(&sql, labels_parse(series->labels, &tidy->rolled_up_labels,
						     &tidy->diag));
		labels_drop(&tidy->rolled_up_labels, store_policy(tidy->store).drop_labels);
		tidy->rolled_up = (struct series){ .key = series->key,
						   .labels = tidy->rolled_up_labels.text };
	}
	return sql_end(&sql);
}

/* Fails the transaction if a row is gone: another daemon or a delete came first. */
static void require(struct sql *sql, bool is_there)
{
	if (!is_there && !sql->error)
		sql->error = diag_fail(sql->diag, -ESTALE, "a segment was deleted meanwhile");
}

/* Reads and encodes the total of @parts, as the data of *merged. */
static int merge(struct tidy *tidy, const struct segment_row *parts, size_t count,
		 struct segment_row *merged, struct writer *data)
{
	struct sql sql = sql_begin(tidy->store->db, SQL_READ, &tidy->diag);
	struct trace_list traces = { 0 };
	int ret = sql.error ? sql.error : rows_read(&sql, parts, count, &traces);

	/* The parts were listed before this snapshot, so one that is missing is no damage. */
	for (size_t i = 0; i < count && ret == -EBADMSG; i++)
		require(&sql, row_exists(&sql, &parts[i]));
	sql_check(&sql, ret);
	ret = sql_end(&sql);
	if (ret == 0)
		ret = row_encode(merged, &traces, data, &tidy->diag);
	vec_free(&traces);
	return ret;
}

/* A step that lost a race is not needed, and damage must not hold up the other windows. */
static int settle(struct tidy *tidy, int ret)
{
	if (ret == -EBADMSG && !tidy->damage) {
		tidy->damage = ret;
		*tidy->report = tidy->diag;
	}
	return ret == -ESTALE || ret == -EBADMSG ? 0 : ret;
}

static int replace_segments(struct tidy *tidy, const struct segment_rows *parts,
			    const struct series *series, struct window window)
{
	struct segment_row merged = rows_total(parts->items, parts->count);
	uint64_t cost_bytes = merged.totals.bytes + COMMIT_BYTES;
	struct writer data = { 0 };
	int ret = merge(tidy, parts->items, parts->count, &merged, &data);

	merged.series = series;
	merged.totals.since = window.since;
	merged.totals.until = window.until;
	if (ret == 0) {
		struct sql sql = sql_begin(tidy->store->db, SQL_REWRITE, &tidy->diag);

		vec_foreach (part, parts)
			require(&sql, row_delete(&sql, part));
		row_insert(&sql, &merged, (struct segment){ data.data, data.length });
		ret = sql_end(&sql);
		tidy->spent_bytes += cost_bytes;
	}
	writer_free(&data);
	return settle(tidy, ret);
}

static int compare_sizes(const void *a, const void *b)
{
	return COMPARE(((const struct segment_row *)a)->totals.bytes,
		       ((const struct segment_row *)b)->totals.bytes);
}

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

/* Merges segments that all belong in @window. */
static int compact_window(struct tidy *tidy, struct segment_rows *parts, struct window window)
{
	const struct series *series = parts->items[0].series;
	bool changes_series = window.until - window.since >= HOUR_S &&
			      strcmp(series->labels, tidy->rolled_up.labels) != 0;
	bool moves = changes_series;

	vec_foreach (part, parts)
		moves |= !is_at(part, window);
	choose_parts(parts, moves || (tidy->thorough && window.until <= tidy->now));
	if (parts->count == 1 && !changes_series && is_at(&parts->items[0], window))
		return 0;
	return replace_segments(tidy, parts, changes_series ? &tidy->rolled_up : series, window);
}

/* A clock that steps back must not make a window narrower than its traces. */
static struct window window_for(const struct segment_row *row, int64_t now)
{
	struct window due = window_at(row->totals.since, now);

	return due.until - due.since >= row->totals.until - row->totals.since
		       ? due
		       : (struct window){ row->totals.since, row->totals.until };
}

static int compact(struct tidy *tidy)
{
	const struct segment_rows *rows = &tidy->rows;
	struct segment_rows parts = { 0 };
	int ret = vec_reserve(&parts, rows->count) < 0 ? diag_nomem(&tidy->diag) : 0;

	for (size_t next = 0; next < rows->count && ret == 0 && has_budget(tidy);) {
		struct window window = { 0 };

		for (parts.count = 0; next < rows->count; next++) {
			const struct segment_row *row = &rows->items[next];

			if (row->tier != TIER_WINDOW)
				continue;
			if (!parts.count)
				window = window_for(row, tidy->now);
			else if (row->totals.until > window.until)
				break;
			parts.items[parts.count++] = *row;
		}
		if (parts.count)
			ret = compact_window(tidy, &parts, window);
	}
	vec_free(&parts);
	return ret;
}

/* Stores the sum of @rows in place of the others of its tier there. */
static int replace_sum(struct tidy *tidy, const struct segment_row *rows, size_t count,
		       int64_t tier, const struct segment_rows *cover)
{
	struct segment_row sum = rows_total(rows, count);
	struct writer data = { 0 };
	int ret = merge(tidy, rows, count, &sum, &data);

	sum.tier = tier;
	if (ret == 0) {
		struct sql sql = sql_begin(tidy->store->db, SQL_REWRITE, &tidy->diag);

		/* It must not bring back what was forgotten meanwhile. */
		vec_foreach (part, cover) {
			require(&sql, row_exists(&sql, part));
			tidy->spent_bytes += part->totals.bytes;
		}
		for (size_t i = 0; i < count; i++)
			if (rows[i].tier == tier)
				row_delete(&sql, &rows[i]);
		row_insert(&sql, &sum, (struct segment){ data.data, data.length });
		ret = sql_end(&sql);
		tidy->spent_bytes += COMMIT_BYTES;
	}
	writer_free(&data);
	return settle(tidy, ret);
}

static int sum_if_useful(struct tidy *tidy, const struct segment_row *rows, size_t count,
			 int64_t tier)
{
	struct segment_rows cover = { 0 };
	int ret = rows_cover(rows, count, true, &cover) < 0 ? diag_nomem(&tidy->diag) : 0;
	uint64_t bytes = 0;

	vec_foreach (part, &cover)
		bytes = MAX(bytes, part->totals.bytes);
	if (ret == 0 && cover.count >= SUM_MIN_PARTS && bytes < SEGMENT_MAX_BYTES / 2)
		ret = replace_sum(tidy, rows, count, tier, &cover);
	vec_free(&cover);
	return ret;
}

/* Sums each span of the tier that has settled. All of time is summed as far as it has. */
static int sum_tier(struct tidy *tidy, int64_t tier)
{
	int64_t settled = window_around(tidy->now - SETTLE_S, STORE_WINDOW_S).since;
	const struct segment_row *rows = tidy->rows.items;
	size_t count = tidy->rows.count;
	int ret = 0;

	for (size_t first = 0, end = 0; first < count && ret == 0 && has_budget(tidy);
	     first = end) {
		int64_t until = window_around(rows[first].totals.since, sum_widths_s[tier]).until;

		until = until == INT64_MAX ? settled : until;
		while (end < count && rows[end].totals.since < until)
			end++;
		if (until > settled || end == first)
			break;
		ret = sum_if_useful(tidy, rows + first, end - first, tier);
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

static int drop_useless(struct tidy *tidy)
{
	const struct segment_rows *rows = &tidy->rows;
	size_t first = 0;
	struct sql sql;

	while (first < rows->count && !is_useless_sum(rows, first))
		first++;
	if (!tidy->found.count || (rows->count && first == rows->count))
		return 0;
	sql = sql_begin(tidy->store->db, SQL_REWRITE, &tidy->diag);
	for (size_t i = first; i < rows->count; i++)
		if (is_useless_sum(rows, i))
			row_delete(&sql, &rows->items[i]);
	series_delete_if_empty(&sql, &tidy->found.items[0]);
	return sql_end(&sql);
}

/* Each stage builds on what the one before it stored. */
static int run_stages(struct tidy *tidy, int64_t id)
{
	const int64_t tiers = ARRAY_SIZE(sum_widths_s);
	uint64_t loaded_at = 0;
	int ret = load(tidy, id);

	for (int64_t tier = TIER_WINDOW; tier < tiers && ret == 0 && has_budget(tidy); tier++) {
		ret = tier == TIER_WINDOW ? compact(tidy) : sum_tier(tidy, tier);
		if (ret == 0 && tidy->spent_bytes != loaded_at)
			ret = load(tidy, id);
		loaded_at = tidy->spent_bytes;
	}
	return ret == 0 ? drop_useless(tidy) : ret;
}

int tidy_series(struct store *store, int64_t series, int64_t now, bool thorough, struct diag *diag)
{
	struct tidy tidy = { .store = store, .now = now, .thorough = thorough, .report = diag };
	struct sql claim = sql_begin(store->db, SQL_CLAIM, &tidy.diag);
	int ret;

	/* Only to save work: two daemons that tidy one series at once do no harm. */
	if (sql_claim(&claim, series))
		sql_check(&claim, run_stages(&tidy, series));
	ret = sql_end(&claim);
	series_list_free(&tidy.found);
	vec_free(&tidy.rows);
	if (ret < 0)
		*diag = tidy.diag;
	return ret < 0 ? ret : !has_budget(&tidy) ? 1 : tidy.damage;
}
