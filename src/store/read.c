/* read.c - sums and listings of a selection.
 *
 * A read lists the rows of the selected series in one snapshot, sorts them so that those of one
 * part and one key stand together, and merges each such stretch into a list of traces.
 */
#include "store/internal.h"
#include "store/rows.h"

struct reading {
	struct sql sql;
	unsigned split;
	struct store_series_list series;
	struct segment_rows rows; /* in compare_rows()'s order */
};

static int compare_parts(const struct segment_row *a, const struct segment_row *b, unsigned split)
{
	int order = split & STORE_BY_LABELS ? strcmp(a->series->labels, b->series->labels) : 0;

	if (order || !(split & STORE_BY_WINDOW))
		return order;
	order = COMPARE(a->totals.since, b->totals.since);
	return order ? order : COMPARE(a->totals.until, b->totals.until);
}

static int compare_keys(const struct segment_row *a, const struct segment_row *b)
{
	return a->series == b->series
		       ? 0
		       : memcmp(&a->series->key, &b->series->key, sizeof(a->series->key));
}

static int compare_rows(const void *left, const void *right, void *split)
{
	const struct segment_row *a = left, *b = right;
	int order = compare_parts(a, b, *(const unsigned *)split);

	order = order ? order : compare_keys(a, b);
	order = order ? order : COMPARE(a->series, b->series);
	return order ? order : rows_compare(a, b);
}

static void drop_sums(struct segment_rows *rows)
{
	size_t kept = 0;

	vec_foreach (row, rows)
		if (row->tier == TIER_WINDOW)
			rows->items[kept++] = *row;
	rows->count = kept;
}

static void reading_begin(struct reading *reading, struct store *store,
			  const struct store_selection *selection, unsigned split,
			  struct diag *diag)
{
	struct segment_rows *rows = &reading->rows;

	*reading = (struct reading){ .sql = sql_begin(store->db, SQL_READ, diag), .split = split };
	series_select(&reading->sql, selection, &reading->series);
	vec_foreach (series, &reading->series)
		rows_select(&reading->sql, series, selection, rows);
	if (split & STORE_BY_WINDOW)
		drop_sums(rows);
	if (rows->count > 1 && reading->series.count > 1)
		qsort_r(rows->items, rows->count, sizeof(*rows->items), compare_rows, &split);
}

static int reading_end(struct reading *reading)
{
	vec_free(&reading->rows);
	store_series_list_free(&reading->series);
	return sql_end(&reading->sql);
}

/* How many rows, from @first on, are of one part. */
static size_t part_length(const struct reading *reading, size_t first)
{
	const struct segment_row *rows = reading->rows.items;
	size_t end = first + 1;

	while (end < reading->rows.count &&
	       !compare_parts(&rows[first], &rows[end], reading->split))
		end++;
	return end - first;
}

static void read_groups(struct sql *sql, const struct segment_row *rows, size_t count,
			struct trace_set *out)
{
	for (size_t first = 0, end = 0; first < count && !sql->error; first = end) {
		struct trace_group *group;

		while (end < count && compare_keys(&rows[first], &rows[end]) == 0)
			end++;
		if (!rows_total(rows + first, end - first).totals.segments)
			continue;
		group = trace_set_group(out, &rows[first].series->key);
		if (sql_allocated(sql, group))
			sql_check(sql, rows_read(sql, rows + first, end - first, &group->traces));
	}
}

int store_read_parts(struct store *store, const struct store_selection *selection, unsigned split,
		     int (*visit)(void *context, struct store_part *part, struct diag *diag),
		     void *context, struct diag *diag)
{
	struct reading reading;
	struct sql *sql = &reading.sql;

	reading_begin(&reading, store, selection, split, diag);
	for (size_t first = 0, count; first < reading.rows.count && !sql->error; first += count) {
		const struct segment_row *rows = &reading.rows.items[first];
		struct store_part part = { 0 };

		count = part_length(&reading, first);
		part.labels = split & STORE_BY_LABELS ? rows->series->labels : NULL;
		part.totals = rows_total(rows, count).totals;
		read_groups(sql, rows, count, &part.traces);
		if (!sql->error && part.totals.segments)
			sql_check(sql, visit(context, &part, diag));
		trace_set_free(&part.traces);
	}
	return reading_end(&reading);
}

static int take_part(void *context, struct store_part *part, struct diag *diag UNUSED)
{
	*(struct store_part *)context = *part;
	part->traces = (struct trace_set){ 0 };
	return 0;
}

int store_read(struct store *store, const struct store_selection *selection, struct trace_set *out,
	       struct store_totals *totals, struct diag *diag)
{
	struct store_part whole = { 0 };
	int ret = store_read_parts(store, selection, 0, take_part, &whole, diag);

	if (ret < 0) {
		trace_set_free(&whole.traces);
		return ret;
	}
	*out = whole.traces;
	*totals = whole.totals;
	return 0;
}

int store_list_windows(struct store *store, const struct store_selection *selection,
		       struct store_timeline *out, struct diag *diag)
{
	struct store_timeline timeline = { 0 };
	struct reading reading;
	int ret;

	reading_begin(&reading, store, selection, STORE_BY_WINDOW, diag);
	for (size_t first = 0, count; first < reading.rows.count; first += count) {
		struct segment_row total;

		count = part_length(&reading, first);
		total = rows_total(&reading.rows.items[first], count);
		sql_allocated(&reading.sql, vec_push(&timeline, total.totals) == 0);
	}
	ret = reading_end(&reading);
	if (ret < 0)
		vec_free(&timeline);
	else
		*out = timeline;
	return ret;
}

int store_list_series(struct store *store, const struct store_selection *selection,
		      struct store_series_list *out, struct diag *diag)
{
	struct sql sql = sql_begin(store->db, SQL_READ, diag);
	struct store_series_list list = { 0 };
	struct segment_rows rows = { 0 };
	size_t kept = 0;

	series_select(&sql, selection, &list);
	vec_foreach (series, &list) {
		rows.count = 0;
		rows_select(&sql, series, selection, &rows);
		series->totals = rows_total(rows.items, rows.count).totals;
		if (series->totals.segments)
			list.items[kept++] = *series;
		else
			free(series->labels);
	}
	list.count = kept;
	vec_free(&rows);
	if (sql_end(&sql) < 0)
		store_series_list_free(&list);
	else
		*out = list;
	return sql.error;
}

struct store_series_list store_series_of(const struct store_series_list *list,
					 const struct id *binary, size_t *next)
{
	size_t first;

	while (*next < list->count && id_compare(&list->items[*next].key.binary, binary) < 0)
		++*next;
	first = *next;
	while (*next < list->count && id_equal(&list->items[*next].key.binary, binary))
		++*next;
	return (struct store_series_list){ .items = *next > first ? &list->items[first] : NULL,
					   .count = *next - first };
}
