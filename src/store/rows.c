#include "store/rows.h"

#include <endian.h>

#include "base/hash.h"
#include "base/when.h"
#include "store/id_list.h"

void store_totals_add(struct store_totals *sum, const struct store_totals *part)
{
	if (!part->segments)
		return;
	sum->since = sum->segments ? MIN(sum->since, part->since) : part->since;
	sum->first_time = sum->segments ? MIN(sum->first_time, part->first_time) : part->first_time;
	sum->until = MAX(sum->until, part->until);
	sum->last_time = MAX(sum->last_time, part->last_time);
	sum->batches += part->batches;
	sum->count = count_add(sum->count, part->count);
	sum->traces += part->traces;
	sum->segments += part->segments;
	sum->bytes += part->bytes;
	cpu_time_add(&sum->cpu, &part->cpu);
}

/* The part of the checksum that all rows of a series share. */
static uint64_t hash_series(const struct store_series *series)
{
	const char *const texts[] = { series->key.binary.text, series->labels, series->key.event };
	uint64_t hash = (uint64_t)series_kind(&series->key);

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		hash = hash_text(hash, texts[i]);
	return hash;
}

static uint64_t row_checksum(const struct segment_row *row)
{
	const struct store_totals *totals = &row->totals;
	uint64_t fields[] = {
		(uint64_t)row->tier,
		row->tag,
		(uint64_t)totals->since,
		(uint64_t)totals->until,
		(uint64_t)totals->first_time,
		(uint64_t)totals->last_time,
		totals->batches,
		totals->count,
		totals->traces,
		totals->bytes,
		totals->cpu.ns,
		totals->cpu.counts,
	};
	/* Format 1 had no CPU time, and its rows keep their checksums. */
	size_t count = ARRAY_SIZE(fields) - (totals->cpu.ns || totals->cpu.counts ? 0 : 2);

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		fields[i] = htole64(fields[i]);
	return XXH3_64bits_withSeed(fields, count * sizeof(*fields), hash_series(row->series));
}

int row_damaged(const struct segment_row *row, const char *how, struct diag *diag)
{
	const struct store_totals *totals = &row->totals;
	const struct store_series *series = row->series;

	if (how)
		diag_set(diag, "a stored segment is damaged: %s", how);
	if (totals->since >= 0 && totals->since < totals->until && totals->until <= UINT32_MAX)
		diag_prepend(diag, "binary %s, labels {%s}, since %s until %s",
			     series->key.binary.text, series->labels,
			     when_format(totals->since).text, when_format(totals->until).text);
	else
		diag_prepend(diag, "binary %s, labels {%s}", series->key.binary.text,
			     series->labels);
	return -EBADMSG;
}

int row_check(const struct segment_row *row, struct diag *diag)
{
	return row->is_damaged ? row_damaged(row, "its row's checksum is wrong", diag) : 0;
}

static struct segment_row take_row(struct sql *sql, const struct store_series *series)
{
	struct segment_row row = {
		.series = series,
		.id = sql_get_int(sql, 1),
		.tier = sql_get_int(sql, 2),
		.tag = sql_get_uint(sql, 3),
		.epoch = sql_get_int(sql, 4),
		.totals = {
			.since = sql_get_int(sql, 5),
			.until = sql_get_int(sql, 6),
			.first_time = sql_get_int(sql, 7),
			.last_time = sql_get_int(sql, 8),
			.batches = sql_get_uint(sql, 9),
			.count = sql_get_uint(sql, 10),
			.traces = sql_get_uint(sql, 11),
			.bytes = sql_get_uint(sql, 12),
			.cpu = { sql_get_uint(sql, 13), sql_get_uint(sql, 14) },
			.segments = 1,
		},
	};

	row.is_damaged = sql_get_uint(sql, 15) != row_checksum(&row);
	return row;
}

static int compare_places(const void *left, const void *right)
{
	const struct segment_row *a = left, *b = right;

	return a->series != b->series ? COMPARE(a->series, b->series) : rows_compare(a, b);
}

void rows_scan(struct sql *sql, const struct store_series *series, size_t count,
	       const struct store_selection *selection, struct segment_rows *out)
{
	struct id_list ids = { 0 };
	size_t first = out->count, index;

	for (size_t i = 0; i < count; i++)
		id_list_add(sql, &ids, series[i].id);
	sql_query(
		sql,
		"SELECT series, id, tier, tag, epoch, since, until, first_time, last_time, batches,"
		" total, traces, bytes, cpu_ns, cpu_counts, seal FROM runs"
		" WHERE series = ANY($1) AND until > $2 AND since < $3",
		id_list_value(&ids), sql_int(selection->since ? selection->since : INT64_MIN),
		sql_int(selected_until(selection)));
	while (id_list_next(sql, &ids, &index))
		sql_allocated(sql, vec_push(out, take_row(sql, &series[index])) == 0);
	id_list_free(&ids);
	if (out->count > first)
		qsort(out->items + first, out->count - first, sizeof(*out->items), compare_places);
}

void rows_select(struct sql *sql, const struct store_series *series, size_t count,
		 const struct store_selection *selection, struct segment_rows *out)
{
	size_t first = out->count;

	rows_scan(sql, series, count, selection, out);
	for (size_t i = first; i < out->count && !sql->error; i++)
		sql_check(sql, row_check(&out->items[i], sql->diag));
	if (sql->error)
		out->count = first;
}

int rows_compare(const struct segment_row *a, const struct segment_row *b)
{
	if (a->totals.since != b->totals.since)
		return COMPARE(a->totals.since, b->totals.since);
	return a->tier != b->tier ? COMPARE(b->tier, a->tier)
				  : COMPARE(a->totals.until, b->totals.until);
}

#define SERIES_KEY(series) \
	sql_text((series)->key.binary.text), sql_text((series)->labels), \
		sql_int(series_kind(&(series)->key)), sql_text((series)->key.event)

void row_insert(struct sql *sql, const struct segment_row *row, struct segment data)
{
	const struct store_totals *totals = &row->totals;

	sql_run(sql,
		"INSERT INTO series (binary_id, labels, kind, event) VALUES ($1, $2, $3, $4)"
		" ON CONFLICT DO NOTHING",
		SERIES_KEY(row->series));
	sql_run(sql,
		"INSERT INTO runs (series, tier, tag, since, until, first_time, last_time, batches,"
		" total, traces, bytes, seal, data, cpu_ns, cpu_counts, epoch)"
		" VALUES ((SELECT id FROM series"
		" WHERE binary_id = $1 AND labels = $2 AND kind = $3 AND event = $4),"
		" $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18,"
		" coalesce(nullif($19, $20), (SELECT epoch FROM lbrd)))",
		SERIES_KEY(row->series), sql_int(row->tier), sql_uint(row->tag),
		sql_int(totals->since), sql_int(totals->until), sql_int(totals->first_time),
		sql_int(totals->last_time), sql_uint(totals->batches), sql_uint(totals->count),
		sql_uint(totals->traces), sql_uint(totals->bytes), sql_uint(row_checksum(row)),
		sql_blob(data.data, data.length), sql_uint(totals->cpu.ns),
		sql_uint(totals->cpu.counts), sql_int(row->epoch), sql_int(EPOCH_CURRENT));
}

/* The number of rows that @query gives for the ids of @rows. */
static size_t count_answers(struct sql *sql, const char *query, const struct segment_row *rows,
			    size_t count)
{
	struct id_list ids = { 0 };
	size_t found = 0;

	for (size_t i = 0; i < count; i++)
		id_list_add(sql, &ids, rows[i].id);
	for (sql_query(sql, query, id_list_value(&ids)); sql_next(sql);)
		found++;
	id_list_free(&ids);
	return found;
}

size_t rows_delete(struct sql *sql, const struct segment_row *rows, size_t count)
{
	return count_answers(sql, "DELETE FROM runs WHERE id = ANY($1) RETURNING 1", rows, count);
}

void row_delete(struct sql *sql, const struct segment_row *row)
{
	sql_run(sql, "DELETE FROM runs WHERE id = $1", sql_int(row->id));
}

bool rows_exist(struct sql *sql, const struct segment_row *rows, size_t count)
{
	return count_answers(sql, "SELECT 1 FROM runs WHERE id = ANY($1)", rows, count) == count;
}

struct segment_rows rows_of_series(const struct segment_rows *rows,
				   const struct store_series *series, size_t *next)
{
	struct segment_rows own = { .items = *next < rows->count ? &rows->items[*next] : NULL };

	for (; *next < rows->count && rows->items[*next].series == series; ++*next)
		own.count++;
	return own;
}

size_t rows_spanned(const struct segment_row *rows, size_t count, size_t *windows)
{
	const struct segment_row *sum = &rows[0];
	size_t spanned = 1;
	uint64_t tag = 0;

	*windows = 0;
	for (size_t i = 1;
	     i < count && rows[i].series == sum->series && rows[i].totals.since < sum->totals.until;
	     i++) {
		if (rows[i].tier != TIER_WINDOW)
			continue;
		tag += rows[i].tag;
		spanned = i + 1;
		++*windows;
	}
	return *windows && tag == sum->tag ? spanned : 0;
}

int rows_cover(const struct segment_row *rows, size_t count, bool with_sums,
	       struct segment_rows *out)
{
	for (size_t i = 0, spanned, windows; i < count; i += MAX(spanned, 1)) {
		if (rows[i].tier == TIER_WINDOW)
			spanned = 1;
		else
			spanned = with_sums ? rows_spanned(rows + i, count - i, &windows) : 0;
		if (spanned && vec_push(out, rows[i]) < 0)
			return -ENOMEM;
	}
	return 0;
}

struct segment_row rows_total(const struct segment_row *rows, size_t count)
{
	struct segment_row total = { .series = count ? rows[0].series : NULL };

	for (size_t i = 0; i < count; i++) {
		if (rows[i].tier != TIER_WINDOW)
			continue;
		total.tag += rows[i].tag;
		store_totals_add(&total.totals, &rows[i].totals);
	}
	return total;
}

int row_encode(struct segment_row *row, const struct trace_list *traces, struct writer *data,
	       struct diag *diag)
{
	if (segment_encode(traces->items, traces->count, data) < 0)
		return diag_nomem(diag);
	row->totals.segments = 1;
	row->totals.bytes = data->length;
	row->totals.traces = traces->count;
	row->totals.count = trace_list_total(traces);
	return 0;
}
