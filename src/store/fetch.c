#include "store/fetch.h"

#include "base/log.h"
#include "store/id_list.h"

enum {
	/* How much is fetched and merged at a time, which bounds the memory for any read. */
	FETCH_SEGMENTS = 16384,
	FETCH_BYTES = 16 << 20,
	MERGE_SEGMENTS = 256,
	MERGE_BYTES = 32 << 20,
};

/* Fills in the zeroed @out for each of @rows that is there. */
static void load(struct sql *sql, const struct segment_row *rows, size_t count, struct segment *out)
{
	struct id_list ids = { 0 };
	size_t index, length;

	for (size_t i = 0; i < count; i++)
		id_list_add(sql, &ids, rows[i].id);
	sql_query(sql, "SELECT id, tag, data FROM runs WHERE id = ANY($1)", id_list_value(&ids));
	while (id_list_next(sql, &ids, &index)) {
		const void *data;
		void *copy;

		/* The checksum does not cover the id, but the tag tells if that leads astray. */
		if (sql_get_uint(sql, 1) != rows[index].tag || out[index].data)
			continue;
		data = sql_get_blob(sql, 2, &length);
		copy = malloc(length + 1);
		if (copy)
			out[index] = (struct segment){ memcpy(copy, data, length), length };
		sql_allocated(sql, copy);
	}
	id_list_free(&ids);
}

static void unload(struct fetcher *fetcher)
{
	vec_foreach (segment, &fetcher->loaded)
		free((void *)segment->data);
	fetcher->loaded.count = 0;
}

void fetcher_clear(struct fetcher *fetcher)
{
	unload(fetcher);
	vec_free(&fetcher->loaded);
	vec_free(&fetcher->plan);
	fetcher->next = fetcher->first = 0;
}

static void load_share(struct fetcher *fetcher, size_t first)
{
	const struct segment_row *rows = fetcher->plan.items + first;
	size_t limit = MIN(fetcher->plan.count - first, FETCH_SEGMENTS), count = 0;

	for (uint64_t bytes = 0; count < limit && bytes < FETCH_BYTES; count++)
		bytes += MIN(rows[count].totals.bytes, FETCH_BYTES);
	unload(fetcher);
	if (!sql_allocated(fetcher->sql, vec_reserve(&fetcher->loaded, count) == 0))
		return;
	memset(fetcher->loaded.items, 0, count * sizeof(struct segment));
	fetcher->loaded.count = count;
	fetcher->first = first;
	load(fetcher->sql, rows, count, fetcher->loaded.items);
}

static struct segment take(struct fetcher *fetcher, const struct segment_row *row)
{
	struct segment segment = { 0 };
	size_t index = fetcher->next;

	while (index < fetcher->plan.count && fetcher->plan.items[index].id != row->id)
		index++;
	if (index == fetcher->plan.count) {
		load(fetcher->sql, row, 1, &segment);
		return segment;
	}
	if (index >= fetcher->first + fetcher->loaded.count)
		load_share(fetcher, index);
	if (fetcher->sql->error)
		return segment;
	fetcher->next = index + 1;
	segment = fetcher->loaded.items[index - fetcher->first];
	fetcher->loaded.items[index - fetcher->first].data = NULL;
	return segment;
}

static int check_data(const struct segment_row *row, const struct segment *segment,
		      struct diag *diag)
{
	uint64_t traces;

	if (!segment->data)
		return row_damaged(row, "its data is missing", diag);
	if (segment_check(segment, &traces, diag) < 0)
		return row_damaged(row, NULL, diag);
	if (traces != row->totals.traces || segment->length != row->totals.bytes)
		return row_damaged(row, "its row disagrees", diag);
	return 0;
}

int fetcher_take(struct fetcher *fetcher, const struct segment_row *row, struct segment *out)
{
	struct sql *sql = fetcher->sql;
	int ret = sql->error ? sql->error : row_check(row, sql->diag);
	struct segment segment;

	if (ret < 0)
		return ret;
	segment = take(fetcher, row);
	ret = sql->error ? sql->error : check_data(row, &segment, sql->diag);
	if (ret != 0)
		free((void *)segment.data);
	else
		*out = segment;
	return ret;
}

/* Merges as many rows from *next on as the bounds allow into @sum, and moves *next past them. */
static int merge_some(struct fetcher *fetcher, const struct segment_rows *rows, size_t *next,
		      struct trace_list *sum)
{
	struct segment copies[MERGE_SEGMENTS];
	size_t count = 0, bytes = 0;
	int ret;

	while (*next < rows->count && count < MERGE_SEGMENTS && bytes < MERGE_BYTES) {
		ret = fetcher_take(fetcher, &rows->items[(*next)++], &copies[count]);
		if (ret != 0)
			goto out;
		bytes += copies[count++].length;
	}
	ret = segment_merge(copies, count, sum, fetcher->sql->diag);
out:
	while (count > 0)
		free((void *)copies[--count].data);
	return ret;
}

static int merge_rows(struct fetcher *fetcher, const struct segment_rows *rows,
		      struct trace_list *out)
{
	for (size_t next = 0; next < rows->count;) {
		int ret = merge_some(fetcher, rows, &next, out);

		if (ret < 0) {
			vec_free(out);
			return ret;
		}
	}
	return 0;
}

void fetcher_plan_sum(struct fetcher *fetcher, const struct segment_row *rows, size_t count)
{
	sql_allocated(fetcher->sql, rows_cover(rows, count, true, &fetcher->plan) == 0);
}

int fetcher_sum(struct fetcher *fetcher, const struct segment_row *rows, size_t count,
		struct trace_list *out)
{
	struct segment_rows cover = { 0 }, windows = { 0 };
	int ret = rows_cover(rows, count, true, &cover) < 0 ? diag_nomem(fetcher->sql->diag)
							    : merge_rows(fetcher, &cover, out);

	/* Damage to a sum loses nothing. */
	if (ret == -EBADMSG && !fetcher->sql->error &&
	    rows_cover(rows, count, false, &windows) == 0 && windows.count > cover.count) {
		struct diag passed_over = *fetcher->sql->diag;

		ret = merge_rows(fetcher, &windows, out);
		if (ret == 0)
			log_warn("%s; it is only a sum, so its windows were read instead",
				 passed_over.text);
	}
	vec_free(&cover);
	vec_free(&windows);
	return ret;
}
