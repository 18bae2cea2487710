#include "store/rows.h"

#include <endian.h>

#include "base/hash.h"
#include "base/log.h"
#include "base/when.h"
#include "store/internal.h"
#include "trace/labels.h"

enum {
	/* How much is merged at a time, which bounds the memory for a read of any length. */
	MERGE_SEGMENTS = 256,
	MERGE_BYTES = 32 << 20,
};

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
}

#define SELECT_SERIES "SELECT id, binary_id, labels, kind, event FROM series "

static void take_series(struct sql *sql, const struct labels *wanted, struct store_series_list *out)
{
	while (sql_next(sql)) {
		struct store_series series = { .id = sql_get_int(sql, 0) };
		struct labels labels;

		sql_copy_text(sql, 2, labels.text, sizeof(labels.text));
		if (wanted && !labels_match(&labels, wanted))
			continue;
		sql_copy_text(sql, 1, series.key.binary.text, sizeof(series.key.binary.text));
		series.key.kind = (uint8_t)sql_get_int(sql, 3);
		sql_copy_text(sql, 4, series.key.event, sizeof(series.key.event));
		series.labels = strdup(labels.text);
		if (!series.labels || vec_push(out, series) < 0) {
			free(series.labels);
			sql_allocated(sql, false);
		}
	}
}

void series_select(struct sql *sql, const struct store_selection *selection,
		   struct store_series_list *out)
{
	const struct id *binary = selection->binary;
	struct labels wanted = { 0 };

	if (selection->labels && !sql->error)
		sql_check(sql, labels_parse(selection->labels, &wanted, sql->diag));
	sql_query(sql,
		  SELECT_SERIES "WHERE binary_id BETWEEN $1 AND $2"
				" ORDER BY binary_id, labels, kind, event",
		  sql_text(binary ? binary->text : FIRST_ID),
		  sql_text(binary ? binary->text : LAST_ID));
	take_series(sql, &wanted, out);
}

void series_select_id(struct sql *sql, int64_t id, struct store_series_list *out)
{
	sql_query(sql, SELECT_SERIES "WHERE id = $1", sql_int(id));
	take_series(sql, NULL, out);
}

void store_series_list_free(struct store_series_list *list)
{
	vec_foreach (series, list)
		free(series->labels);
	vec_free(list);
}

void series_delete_if_empty(struct sql *sql, const struct store_series *series)
{
	if (!sql_hold_series(sql, series->id))
		return;
	sql_run(sql,
		"DELETE FROM series WHERE id = $1"
		" AND NOT EXISTS (SELECT 1 FROM runs WHERE series = $1)",
		sql_int(series->id));
}

/* The part of the checksum that all rows of a series share. */
static uint64_t hash_series(const struct store_series *series)
{
	const char *const texts[] = { series->key.binary.text, series->labels, series->key.event };
	uint64_t hash = series->key.kind;

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		hash = XXH3_64bits_withSeed(texts[i], strlen(texts[i]), hash);
	return hash;
}

static uint64_t row_checksum(const struct segment_row *row, uint64_t series_hash)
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
	};

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		fields[i] = htole64(fields[i]);
	return XXH3_64bits_withSeed(fields, sizeof(fields), series_hash);
}

/* Says where the damage that *diag describes is, in the terms that `lbrctl forget` takes. */
static void name_location(const struct segment_row *row, struct diag *diag)
{
	const struct store_totals *totals = &row->totals;
	const struct store_series *series = row->series;

	if (totals->since >= 0 && totals->since < totals->until && totals->until <= UINT32_MAX)
		diag_prepend(diag, "binary %s, labels {%s}, since %s until %s",
			     series->key.binary.text, series->labels,
			     when_format(totals->since).text, when_format(totals->until).text);
	else
		diag_prepend(diag, "binary %s, labels {%s}", series->key.binary.text,
			     series->labels);
}

static int damaged(const struct segment_row *row, const char *how, struct diag *diag)
{
	diag_set(diag, "a stored segment is damaged: %s", how);
	name_location(row, diag);
	return -EBADMSG;
}

static int check_row_checksum(const struct segment_row *row, struct diag *diag)
{
	return row->is_damaged ? damaged(row, "its row's checksum is wrong", diag) : 0;
}

void rows_scan(struct sql *sql, const struct store_series *series,
	       const struct store_selection *selection, struct segment_rows *out)
{
	uint64_t series_hash = hash_series(series);

	sql_query(sql,
		  "SELECT id, tier, tag, since, until, first_time, last_time, batches, total,"
		  " traces, bytes, seal FROM runs WHERE series = $1 AND until > $2 AND since < $3"
		  " ORDER BY since, tier DESC, until",
		  sql_int(series->id), sql_int(selection->since ? selection->since : INT64_MIN),
		  sql_int(selection->until ? selection->until : INT64_MAX));
	while (sql_next(sql)) {
		struct segment_row row = {
			.series = series,
			.id = sql_get_int(sql, 0),
			.tier = sql_get_int(sql, 1),
			.tag = sql_get_uint(sql, 2),
			.totals = {
				.since = sql_get_int(sql, 3),
				.until = sql_get_int(sql, 4),
				.first_time = sql_get_int(sql, 5),
				.last_time = sql_get_int(sql, 6),
				.batches = sql_get_uint(sql, 7),
				.count = sql_get_uint(sql, 8),
				.traces = sql_get_uint(sql, 9),
				.bytes = sql_get_uint(sql, 10),
				.segments = 1,
			},
		};

		row.is_damaged = sql_get_uint(sql, 11) != row_checksum(&row, series_hash);
		sql_allocated(sql, vec_push(out, row) == 0);
	}
}

void rows_select(struct sql *sql, const struct store_series *series,
		 const struct store_selection *selection, struct segment_rows *out)
{
	size_t first = out->count;

	rows_scan(sql, series, selection, out);
	for (size_t i = first; i < out->count && !sql->error; i++)
		sql_check(sql, check_row_checksum(&out->items[i], sql->diag));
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
		sql_int((series)->key.kind), sql_text((series)->key.event)

void row_insert(struct sql *sql, const struct segment_row *row, struct segment data)
{
	const struct store_totals *totals = &row->totals;

	sql_run(sql,
		"INSERT INTO series (binary_id, labels, kind, event) VALUES ($1, $2, $3, $4)"
		" ON CONFLICT DO NOTHING",
		SERIES_KEY(row->series));
	sql_run(sql,
		"INSERT INTO runs (series, tier, tag, since, until, first_time, last_time, batches,"
		" total, traces, bytes, seal, data) VALUES ((SELECT id FROM series"
		" WHERE binary_id = $1 AND labels = $2 AND kind = $3 AND event = $4),"
		" $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16)",
		SERIES_KEY(row->series), sql_int(row->tier), sql_uint(row->tag),
		sql_int(totals->since), sql_int(totals->until), sql_int(totals->first_time),
		sql_int(totals->last_time), sql_uint(totals->batches), sql_uint(totals->count),
		sql_uint(totals->traces), sql_uint(totals->bytes),
		sql_uint(row_checksum(row, hash_series(row->series))),
		sql_blob(data.data, data.length));
}

bool row_delete(struct sql *sql, const struct segment_row *row)
{
	sql_query(sql, "DELETE FROM runs WHERE id = $1 RETURNING 1", sql_int(row->id));
	return sql_next(sql);
}

bool row_exists(struct sql *sql, const struct segment_row *row)
{
	sql_query(sql, "SELECT 1 FROM runs WHERE id = $1", sql_int(row->id));
	return sql_next(sql);
}

int row_fetch(struct sql *sql, const struct segment_row *row, struct segment *out)
{
	struct segment segment = { 0 };
	uint64_t traces;
	int ret = check_row_checksum(row, sql->diag);

	if (ret < 0)
		return ret;
	/* The checksum does not cover the id, but the tag tells if that leads to another row. */
	sql_query(sql, "SELECT data FROM runs WHERE id = $1 AND tag = $2", sql_int(row->id),
		  sql_uint(row->tag));
	if (sql_next(sql))
		segment.data = sql_get_blob(sql, 0, &segment.length);
	if (sql->error)
		return sql->error;
	if (!segment.data)
		return damaged(row, "its data is missing", sql->diag);
	ret = segment_check(&segment, &traces, sql->diag);
	if (ret < 0) {
		name_location(row, sql->diag);
		return ret;
	}
	if (traces != row->totals.traces || segment.length != row->totals.bytes)
		return damaged(row, "its row disagrees", sql->diag);
	*out = segment;
	return 0;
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

/* Merges as many rows from *next on as the bounds allow into @sum, and moves *next past them. */
static int merge_some(struct sql *sql, const struct segment_rows *rows, size_t *next,
		      struct trace_list *sum)
{
	struct segment copies[MERGE_SEGMENTS];
	size_t count = 0, bytes = 0;
	int ret;

	while (*next < rows->count && count < MERGE_SEGMENTS && bytes < MERGE_BYTES) {
		struct segment fetched;
		void *copy;

		ret = row_fetch(sql, &rows->items[(*next)++], &fetched);
		if (ret != 0)
			goto out;
		copy = malloc(fetched.length);
		if (!copy) {
			ret = diag_nomem(sql->diag);
			goto out;
		}
		memcpy(copy, fetched.data, fetched.length);
		copies[count++] = (struct segment){ copy, fetched.length };
		bytes += fetched.length;
	}
	ret = segment_merge(copies, count, sum, sql->diag);
out:
	while (count > 0)
		free((void *)copies[--count].data);
	return ret;
}

static int merge_rows(struct sql *sql, const struct segment_rows *rows, struct trace_list *out)
{
	for (size_t next = 0; next < rows->count;) {
		int ret = merge_some(sql, rows, &next, out);

		if (ret < 0) {
			vec_free(out);
			return ret;
		}
	}
	return 0;
}

int rows_read(struct sql *sql, const struct segment_row *rows, size_t count, struct trace_list *out)
{
	struct segment_rows cover = { 0 }, windows = { 0 };
	int ret = rows_cover(rows, count, true, &cover) < 0 ? diag_nomem(sql->diag)
							    : merge_rows(sql, &cover, out);

	/* Damage to a sum loses nothing. */
	if (ret == -EBADMSG && !sql->error && rows_cover(rows, count, false, &windows) == 0 &&
	    windows.count > cover.count) {
		struct diag passed_over = *sql->diag;

		ret = merge_rows(sql, &windows, out);
		if (ret == 0)
			log_warn("%s; it is only a sum, so its windows were read instead",
				 passed_over.text);
	}
	vec_free(&cover);
	vec_free(&windows);
	return ret;
}

int row_encode(struct segment_row *row, const struct trace_list *traces, struct writer *data,
	       struct diag *diag)
{
	if (segment_encode(traces->items, traces->count, data) < 0)
		return diag_nomem(diag);
	row->totals.segments = 1;
	row->totals.bytes = data->length;
	row->totals.traces = traces->count;
	row->totals.count = 0;
	vec_foreach (trace, traces)
		row->totals.count = count_add(row->totals.count, trace->count);
	return 0;
}
