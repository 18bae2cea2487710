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
	/* What one call may read. A row counts for more where its deletion holds up flushes. */
	BUDGET_BYTES = 16 << 20,
	LOCAL_ROW_BYTES = 8 << 10,
	REMOTE_ROW_BYTES = 1 << 10,
};

/* The spans of the sums, by tier. The last is all of time. */
static const int64_t sum_widths_s[] = { 0, HOUR_S, DAY_S, 32 * DAY_S, INT64_MAX };

/* A merged segment or a sum, which takes the place of those of its parts that are of its tier. */
struct replacement {
	struct segment_row row;
	struct segment_rows parts;
	bool drops_labels;
	struct writer data; /* empty until the parts are merged, and if one is damaged */
};

struct compaction {
	struct store *store;
	struct store_policy policy;
	int64_t now;
	bool thorough;
	struct id_list ids; /* of the series that no other daemon is compacting */
	struct store_series_list series;
	struct segment_rows rows; /* by series */
	VEC(struct replacement) pending;
	uint64_t pending_bytes, spent_bytes;
	int damage; /* the first, which `report` describes */
	struct diag *report;
	struct diag diag;
};

static bool has_budget(const struct compaction *job)
{
	return job->spent_bytes < BUDGET_BYTES;
}

static uint64_t cost_bytes(const struct compaction *job, const struct segment_rows *cover)
{
	uint64_t bytes =
		cover->count * (job->store->is_shared ? REMOTE_ROW_BYTES : LOCAL_ROW_BYTES);

	vec_foreach (row, cover)
		bytes += row->totals.bytes;
	return bytes;
}

static int load(struct compaction *job)
{
	struct sql sql = sql_begin(job->store->db, SQL_READ, &job->diag);

	store_series_list_free(&job->series);
	job->rows.count = 0;
	series_select_ids(&sql, &job->ids, &job->series);
	rows_select(&sql, job->series.items, job->series.count, &(struct store_selection){ 0 },
		    &job->rows);
	return sql_end(&sql);
}

static struct labels rolled_up_labels(const struct compaction *job,
				      const struct store_series *series)
{
	struct labels labels = labels_from_stored(series->labels);

	labels_drop(&labels, job->policy.drop_labels);
	return labels;
}

/* Carrying out replacements */

/* Fails the transaction if a row is gone: another daemon or a delete came first. */
static void require(struct sql *sql, bool is_there)
{
	if (!is_there)
		sql_fail(sql, -ESTALE, "a segment was deleted meanwhile");
}

/* Damage must not hold up the other windows, so it only leaves this one's data empty. */
static void merge(struct compaction *job, struct fetcher *fetcher, struct replacement *replacement)
{
	const struct segment_rows *parts = &replacement->parts;
	struct trace_list traces = { 0 };
	struct sql *sql = fetcher->sql;
	int ret = fetcher_sum(fetcher, parts->items, parts->count, &traces);

	if (ret == 0)
		ret = row_encode(&replacement->row, &traces, &replacement->data, &job->diag);
	vec_free(&traces);
	if (ret != -EBADMSG) {
		sql_check(sql, ret);
		return;
	}
	/* The parts were listed before this snapshot, so one that is missing is no damage. */
	require(sql, rows_exist(sql, parts->items, parts->count));
	if (sql->error || job->damage)
		return;
	job->damage = ret;
	*job->report = job->diag;
}

static int merge_pending(struct compaction *job)
{
	struct sql sql = sql_begin(job->store->db, SQL_READ, &job->diag);
	struct fetcher fetcher = { .sql = &sql };

	vec_foreach (replacement, &job->pending)
		fetcher_plan_sum(&fetcher, replacement->parts.items, replacement->parts.count);
	for (size_t i = 0; i < job->pending.count && !sql.error; i++)
		merge(job, &fetcher, &job->pending.items[i]);
	fetcher_clear(&fetcher);
	return sql_end(&sql);
}

static void insert(struct sql *sql, const struct compaction *job,
		   const struct replacement *replacement)
{
	struct segment_row row = replacement->row;
	struct store_series series = *row.series;
	struct labels labels;

	if (replacement->drops_labels) {
		labels = rolled_up_labels(job, &series);
		series.labels = labels.text;
	}
	row.series = &series;
	row_insert(sql, &row, (struct segment){ replacement->data.data, replacement->data.length });
}

/* @read are the rows that the replacements were made from, and @obsolete those that they replace.
 */
static int commit_pending(struct compaction *job, const struct segment_rows *read,
			  const struct segment_rows *obsolete)
{
	struct sql sql = sql_begin(job->store->db, SQL_REWRITE, &job->diag);

	/* Not even a sum may bring back what was forgotten meanwhile. */
	if (job->pending.items->row.tier != TIER_WINDOW)
		require(&sql, rows_exist(&sql, read->items, read->count));
	require(&sql, rows_delete(&sql, obsolete->items, obsolete->count) == obsolete->count);
	vec_foreach (replacement, &job->pending)
		if (replacement->data.length)
			insert(&sql, job, replacement);
	job->spent_bytes += cost_bytes(job, read);
	return sql_end(&sql);
}

static int store_pending(struct compaction *job)
{
	struct segment_rows read = { 0 }, obsolete = { 0 };
	int ret = 0;

	vec_foreach (replacement, &job->pending) {
		const struct segment_rows *parts = &replacement->parts;

		if (!replacement->data.length)
			continue;
		if (rows_cover(parts->items, parts->count, true, &read) < 0 ||
		    vec_reserve(&obsolete, parts->count) < 0) {
			ret = diag_nomem(&job->diag);
			goto out;
		}
		vec_foreach (part, parts)
			if (part->tier == replacement->row.tier)
				obsolete.items[obsolete.count++] = *part;
	}
	ret = read.count ? commit_pending(job, &read, &obsolete) : 0;
out:
	vec_free(&read);
	vec_free(&obsolete);
	return ret;
}

static void drop_pending(struct compaction *job)
{
	vec_foreach (replacement, &job->pending) {
		vec_free(&replacement->parts);
		writer_free(&replacement->data);
	}
	vec_free(&job->pending);
	job->pending_bytes = 0;
}

/* One read and one write for all that is pending, which is of one tier. */
static int carry_out(struct compaction *job)
{
	int ret;

	if (!job->pending.count)
		return 0;
	ret = merge_pending(job);
	if (ret < 0)
		return ret;
	ret = store_pending(job);
	drop_pending(job);
	return ret;
}

/* Queues @replacement with a copy of its parts, of which it will read @cover. */
static int propose(struct compaction *job, struct replacement replacement,
		   const struct segment_rows *parts, const struct segment_rows *cover)
{
	if (vec_reserve(&job->pending, 1) < 0 || vec_append(&replacement.parts, parts) < 0)
		return diag_nomem(&job->diag);
	job->pending.items[job->pending.count++] = replacement;
	job->pending_bytes += cost_bytes(job, cover);
	return job->spent_bytes + job->pending_bytes < BUDGET_BYTES ? 0 : carry_out(job);
}

/* Windows */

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
	bool drops_labels = window.until - window.since >= HOUR_S &&
			    strcmp(series->labels, rolled_up_labels(job, series).text) != 0;
	struct replacement merged = { .drops_labels = drops_labels };
	bool moves = drops_labels;

	vec_foreach (part, parts)
		moves |= !is_at(part, window);
	choose_parts(parts, moves || (job->thorough && window.until <= job->now));
	if (parts->count == 1 && !drops_labels && is_at(&parts->items[0], window))
		return 0;
	merged.row = rows_total(parts->items, parts->count);
	merged.row.epoch = parts->items[0].epoch;
	merged.row.totals.since = window.since;
	merged.row.totals.until = window.until;
	return propose(job, merged, parts, parts);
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

static int compact_windows(struct compaction *job, const struct segment_rows *rows)
{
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

/* Sums */

static bool is_worth_a_sum(const struct segment_rows *cover)
{
	vec_foreach (part, cover)
		if (part->totals.bytes >= SEGMENT_MAX_BYTES / 2)
			return false;
	return cover->count >= SUM_MIN_PARTS;
}

/* Proposes the sum of @parts, if that saves reading. */
static int sum_span(struct compaction *job, const struct segment_rows *parts, int64_t tier)
{
	struct replacement sum = { .row = rows_total(parts->items, parts->count) };
	struct segment_rows cover = { 0 };
	int ret = 0;

	sum.row.tier = tier;
	if (rows_cover(parts->items, parts->count, true, &cover) < 0)
		ret = diag_nomem(&job->diag);
	else if (is_worth_a_sum(&cover))
		ret = propose(job, sum, parts, &cover);
	vec_free(&cover);
	return ret;
}

/* Sums each span of the tier that has settled. All of time is summed as far as it has. */
static int sum_tier(struct compaction *job, const struct segment_rows *all, int64_t tier)
{
	int64_t settled = window_around(job->now - SETTLE_S, STORE_WINDOW_S).since;
	struct segment_row *rows = all->items;
	size_t count = all->count;
	int ret = 0;

	for (size_t first = 0, end = 0; first < count && ret == 0 && has_budget(job); first = end) {
		int64_t until = window_around(rows[first].totals.since, sum_widths_s[tier]).until;

		until = until == INT64_MAX ? settled : until;
		while (end < count && rows[end].totals.since < until)
			end++;
		if (until > settled || end == first)
			break;
		ret = sum_span(job, &(struct segment_rows){ rows + first, end - first, 0 }, tier);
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

/* Whether there is a sum that stands for nothing, or a series without rows. */
static bool has_useless(const struct compaction *job)
{
	size_t next = 0;

	for (size_t i = 0; i < job->rows.count; i++)
		if (is_useless_sum(&job->rows, i))
			return true;
	vec_foreach (series, &job->series)
		if (!rows_of_series(&job->rows, series, &next).count)
			return true;
	return false;
}

static int drop_useless(struct compaction *job)
{
	struct sql sql = sql_begin(job->store->db, SQL_REWRITE, &job->diag);
	size_t next = 0;

	vec_foreach (series, &job->series) {
		struct segment_rows rows = rows_of_series(&job->rows, series, &next);
		size_t dropped = 0;

		for (size_t i = 0; i < rows.count; i++) {
			if (!is_useless_sum(&rows, i))
				continue;
			row_delete(&sql, &rows.items[i]);
			dropped++;
		}
		if (dropped == rows.count)
			sql_delete_empty_series(&sql, series->id);
	}
	return sql_end(&sql);
}

static int run_stage(struct compaction *job, int64_t tier)
{
	size_t next = 0;

	vec_foreach (series, &job->series) {
		struct segment_rows rows = rows_of_series(&job->rows, series, &next);
		int ret = tier == TIER_WINDOW ? compact_windows(job, &rows)
					      : sum_tier(job, &rows, tier);

		if (ret < 0)
			return ret;
	}
	return carry_out(job);
}

/* Each stage builds on what the one before it stored. */
static int run_stages(struct compaction *job)
{
	const int64_t tiers = ARRAY_SIZE(sum_widths_s);
	int ret = load(job);

	if (ret < 0)
		return ret;
	for (int64_t tier = TIER_WINDOW; tier < tiers; tier++) {
		uint64_t spent_before = job->spent_bytes;

		ret = run_stage(job, tier);
		if (ret < 0 || !has_budget(job))
			return ret;
		ret = job->spent_bytes != spent_before ? load(job) : 0;
		if (ret < 0)
			return ret;
	}
	return has_useless(job) ? drop_useless(job) : 0;
}

/* Only to save work: two daemons that compact one series at once do no harm. */
static void claim_series(struct sql *claim, const struct due_series *series, size_t count,
			 struct id_list *claimed)
{
	struct id_list wanted = { 0 };

	for (size_t i = 0; i < count; i++)
		id_list_add(claim, &wanted, series[i].id);
	for (sql_query_claims(claim, id_list_value(&wanted)); sql_next(claim);)
		id_list_add(claim, claimed, sql_get_int(claim, 0));
	id_list_free(&wanted);
}

int compact_series(struct store *store, const struct due_series *series, size_t count, int64_t now,
		   bool thorough, struct diag *diag)
{
	struct compaction job = { .store = store,
				  .policy = store_policy(store),
				  .now = now,
				  .thorough = thorough,
				  .report = diag };
	struct sql claim = sql_begin(store->db, SQL_CLAIM, &job.diag);
	int ret;

	claim_series(&claim, series, count, &job.ids);
	if (!claim.error)
		sql_check(&claim, run_stages(&job));
	ret = sql_end(&claim);
	drop_pending(&job);
	id_list_free(&job.ids);
	store_series_list_free(&job.series);
	vec_free(&job.rows);
	if (ret < 0) {
		*diag = job.diag;
		return ret;
	}
	return has_budget(&job) ? job.damage : 1;
}
