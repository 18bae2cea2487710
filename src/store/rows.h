/* rows.h - the rows of segments, in the table `runs`.
 *
 * A segment's row never changes: it is added or deleted. Those of TIER_WINDOW hold each count
 * exactly once. The others are sums of them over longer spans, which only save reading.
 *
 * Each flushed segment gets a random tag, and a merge or a sum gets the total of its parts' tags.
 * So a sum stands for a set of segments exactly when their tags add up to its own, however they
 * have been merged since, and no writer needs to tell it when it goes stale.
 *
 * A flushed segment also gets the store's epoch, a random number that changes with each copy of the
 * store. Only segments of one epoch are merged, which lets two copies be compared (overlap.h).
 *
 * A segment's data has a checksum of its own. The rest of its row, which says whose counts these
 * are and from when, has another, in the column `seal`.
 *
 * The calls that take a transaction fail it.
 */
#pragma once

#include "store/series.h"
#include "trace/segment.h"

enum {
	TIER_WINDOW = 0,
	/* Both databases take values of up to 1 GB. */
	SEGMENT_MAX_BYTES = 512 << 20,
};

/* Real epochs are greater than these. One below them stands for a store of format 1. */
enum {
	EPOCH_UNKNOWN = -1, /* of format 1, and copied from another store at that time */
	EPOCH_FORMAT_1 = 0, /* was in this store when it was upgraded */
	EPOCH_CURRENT = 1,  /* never stored: row_insert() puts the store's epoch in its place */
};

struct segment_row {
	const struct store_series *series;
	int64_t id;
	int64_t tier;
	uint64_t tag;
	int64_t epoch; /* means nothing for a sum */
	struct store_totals totals;
	bool is_damaged; /* only rows_scan() gives such rows; their figures mean nothing */
};

VEC_STRUCT(segment_rows, struct segment_row);

/* Appends the segments and sums of @count series that overlap the selection's times: by series, and
 * then in rows_compare()'s order. It takes one round trip. */
void rows_select(struct sql *sql, const struct store_series *series, size_t count,
		 const struct store_selection *selection, struct segment_rows *out);

/* The same, but a row with a wrong checksum is marked, and does not fail the transaction. */
void rows_scan(struct sql *sql, const struct store_series *series, size_t count,
	       const struct store_selection *selection, struct segment_rows *out);

/* By the start of the span; there, higher tiers first. */
int rows_compare(const struct segment_row *a, const struct segment_row *b);

/* Adds *row to its series, which is found by key and labels and created if need be. */
void row_insert(struct sql *sql, const struct segment_row *row, struct segment data);

/* Returns how many were still there. */
size_t rows_delete(struct sql *sql, const struct segment_row *rows, size_t count);

/* Does not wait to learn that. */
void row_delete(struct sql *sql, const struct segment_row *row);

/* Says in *diag where @row is, in the terms that `lbrctl forget` takes, and returns -EBADMSG. @how
 * it is damaged is NULL if *diag says that already. */
int row_damaged(const struct segment_row *row, const char *how, struct diag *diag);

/* Fails as row_damaged() does if the row is marked so. */
int row_check(const struct segment_row *row, struct diag *diag);

/* Whether rows that an earlier transaction saw are all still there. */
bool rows_exist(struct sql *sql, const struct segment_row *rows, size_t count);

/* Takes the rows of @series from *next on, as a view into @rows. */
struct segment_rows rows_of_series(const struct segment_rows *rows,
				   const struct store_series *series, size_t *next);

/* Given the rows from a sum on, how many of them it stands in for, itself included; 0 if it is
 * stale. *windows is how many of those are of TIER_WINDOW. */
size_t rows_spanned(const struct segment_row *rows, size_t count, size_t *windows);

/* Appends as few of one series' ordered rows as hold all their counts once. 0 or -ENOMEM. */
int rows_cover(const struct segment_row *rows, size_t count, bool with_sums,
	       struct segment_rows *out);

/* The tag and totals of those rows that are of TIER_WINDOW, as a row of the first's series. */
struct segment_row rows_total(const struct segment_row *rows, size_t count);

/* Encodes @traces into the empty *data, and fills in the totals that follow from them. */
int row_encode(struct segment_row *row, const struct trace_list *traces, struct writer *data,
	       struct diag *diag);
