/* read.c - sums and listings of a selection.
 *
 * A read lists the rows of the selected series in one snapshot, sorts them so that those of one
 * part and one key stand together, and merges each such stretch into a list of traces.
 */
#include "store/fetch.h"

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

void store_series_add_to(struct store_totals *sum, const struct store_series *series)
{
	struct store_totals totals = series->totals;

	if (series->key.kind == TRACE_OUTCOMES)
		totals.count = 0;
	store_totals_add(sum, &totals);
}

static void uncount_outcomes(struct segment_rows *rows)
{
	vec_foreach (row, rows)
		if (row->series->key.kind == TRACE_OUTCOMES)
			row->totals.count = 0;
}

static void reading_begin(struct reading *reading, struct store *store,
			  const struct store_selection *selection, unsigned split,
			  struct diag *diag)
{
	struct segment_rows *rows = &reading->rows;

	*reading = (struct reading){ .sql = sql_begin(store->db, SQL_READ, diag), .split = split };
	series_select(&reading->sql, selection, &reading->series);
	rows_select(&reading->sql, reading->series.items, reading->series.count, selection, rows);
	if (split & STORE_BY_WINDOW)
		drop_sums(rows);
	uncount_outcomes(rows);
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

static void read_groups(struct fetcher *fetcher, const struct segment_row *rows, size_t count,
			struct trace_set *out)
{
	struct sql *sql = fetcher->sql;

	for (size_t first = 0, end = 0; first < count && !sql->error; first = end) {
		struct store_totals totals;
		struct trace_group *group;

		while (end < count && compare_keys(&rows[first], &rows[end]) == 0)
			end++;
		totals = rows_total(rows + first, end - first).totals;
		if (!totals.segments)
			continue;
		group = trace_set_group(out, &rows[first].series->key);
		if (!sql_allocated(sql, group))
			return;
		group->cpu = totals.cpu;
		sql_check(sql, fetcher_sum(fetcher, rows + first, end - first, &group->traces));
	}
}

int store_read_parts(struct store *store, const struct store_selection *selection, unsigned split,
		     int (*visit)(void *context, struct store_part *part, struct diag *diag),
		     void *context, struct diag *diag)
{
	struct reading reading;
	struct sql *sql = &reading.sql;
	struct fetcher fetcher = { .sql = sql };

	reading_begin(&reading, store, selection, split, diag);
	fetcher_plan_sum(&fetcher, reading.rows.items, reading.rows.count);
	for (size_t first = 0, count; first < reading.rows.count && !sql->error; first += count) {
		const struct segment_row *rows = &reading.rows.items[first];
		struct store_part part = { 0 };

		count = part_length(&reading, first);
		part.labels = split & STORE_BY_LABELS ? rows->series->labels : NULL;
		part.totals = rows_total(rows, count).totals;
		read_groups(&fetcher, rows, count, &part.traces);
		if (!sql->error && part.totals.segments)
			sql_check(sql, visit(context, &part, diag));
		trace_set_free(&part.traces);
	}
	fetcher_clear(&fetcher);
	return reading_end(&reading);
}

static int compare_windows(const void *left, const void *right)
{
	const struct store_totals *a = left, *b = right;

	return a->since != b->since ? COMPARE(a->since, b->since) : COMPARE(a->until, b->until);
}

static void add_to_timeline(struct sql *sql, const struct segment_rows *rows,
			    struct store_timeline *timeline)
{
	size_t kept = 0;

	vec_foreach (row, rows)
		sql_allocated(sql, vec_push(timeline, row->totals) == 0);
	vec_sort(timeline, compare_windows);
	vec_foreach (window, timeline) {
		if (kept && compare_windows(&timeline->items[kept - 1], window) == 0)
			store_totals_add(&timeline->items[kept - 1], window);
		else
			timeline->items[kept++] = *window;
	}
	timeline->count = kept;
}

/* A timeline for each of the binaries, and then one for all. */
struct timelines {
	const struct id *ids;
	size_t count;
	struct store_timeline *items;
};

static void add_to_timelines(struct sql *sql, const struct segment_rows *rows,
			     const struct timelines *timelines)
{
	add_to_timeline(sql, rows, &timelines->items[timelines->count]);
	for (size_t first = 0, end = 0; timelines->count && first < rows->count; first = end) {
		const struct id *binary = &rows->items[first].series->key.binary;
		const struct id *wanted = bsearch(binary, timelines->ids, timelines->count,
						  sizeof(*binary), id_compare);

		while (end < rows->count && id_equal(binary, &rows->items[end].series->key.binary))
			end++;
		if (wanted)
			add_to_timeline(
				sql, &(struct segment_rows){ rows->items + first, end - first, 0 },
				&timelines->items[wanted - timelines->ids]);
	}
}

/* Gives the series their totals, and adds up the windows too if there are @timelines. */
static void survey(struct sql *sql, const struct store_selection *selection,
		   struct store_series_list *list, const struct timelines *timelines)
{
	struct segment_rows rows = { 0 };

	for (size_t first = 0; first < list->count; first += SERIES_AT_ONCE) {
		rows.count = 0;
		rows_select(sql, list->items + first, MIN(list->count - first, SERIES_AT_ONCE),
			    selection, &rows);
		drop_sums(&rows);
		vec_foreach (row, &rows)
			store_totals_add(&list->items[row->series - list->items].totals,
					 &row->totals);
		uncount_outcomes(&rows);
		if (timelines)
			add_to_timelines(sql, &rows, timelines);
	}
	vec_free(&rows);
}

int store_list_windows_of(struct store *store, const struct store_selection *selection,
			  const struct id *ids, size_t count, struct store_timeline *out,
			  struct diag *diag)
{
	struct store_series_list list = { 0 };
	struct sql sql = sql_begin(store->db, SQL_READ, diag);
	int64_t after = 0;

	/* The series of all binaries are too many to hold at once. */
	do {
		if (selection->binary)
			series_select(&sql, selection, &list);
		else
			after = series_select_after(&sql, selection, after, &list);
		survey(&sql, selection, &list, &(struct timelines){ ids, count, out });
		store_series_list_free(&list);
	} while (after);
	return sql_end(&sql);
}

int store_list_windows(struct store *store, const struct store_selection *selection,
		       struct store_timeline *out, struct diag *diag)
{
	struct store_timeline timeline = { 0 };
	int ret = store_list_windows_of(store, selection, NULL, 0, &timeline, diag);

	if (ret < 0)
		vec_free(&timeline);
	else
		*out = timeline;
	return ret;
}

/* Takes the @list of a survey that gave @ret. Leaves out what is empty, and joins the rates. */
static int finish_list(struct store_series_list list, int ret, struct store_series_list *out)
{
	size_t kept = 0;

	if (ret < 0) {
		store_series_list_free(&list);
		return ret;
	}
	vec_foreach (series, &list) {
		struct store_series *last = kept ? &list.items[kept - 1] : NULL;

		series->key.rate = 0;
		if (last && memcmp(&last->key, &series->key, sizeof(last->key)) == 0 &&
		    strcmp(last->labels, series->labels) == 0) {
			store_totals_add(&last->totals, &series->totals);
		} else if (series->totals.segments) {
			struct store_series wanted = *series;

			*series = list.items[kept];
			list.items[kept++] = wanted;
		}
	}
	for (size_t i = kept; i < list.count; i++)
		free(list.items[i].labels);
	list.count = kept;
	*out = list;
	return 0;
}

int store_list_series(struct store *store, const struct store_selection *selection,
		      struct store_series_list *out, struct diag *diag)
{
	struct sql sql = sql_begin(store->db, SQL_READ, diag);
	struct store_series_list list = { 0 };

	series_select(&sql, selection, &list);
	survey(&sql, selection, &list, NULL);
	return finish_list(list, sql_end(&sql), out);
}

int store_survey(struct store *store, const struct store_selection *selection, const struct id *ids,
		 size_t count, struct store_series_list *series, struct store_timeline *timelines,
		 struct diag *diag)
{
	struct sql sql = sql_begin(store->db, SQL_READ, diag);
	struct store_series_list list = { 0 };

	series_select_binaries(&sql, selection, ids, count, &list);
	survey(&sql, selection, &list, &(struct timelines){ ids, count, timelines });
	return finish_list(list, sql_end(&sql), series);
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
