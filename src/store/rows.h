/* rows.h - the rows of series and of their segments, in the tables `series` and `runs`.
 *
 * A segment's row never changes: it is added or deleted. Those of TIER_WINDOW hold each count
 * exactly once. The others are sums of them over longer spans, which only save reading.
 *
 * Each flushed segment gets a random tag, and a merge or a sum gets the total of its parts' tags.
 * So a sum stands for a set of segments exactly when their tags add up to its own, however they
 * have been merged since, and no writer needs to tell it when it goes stale.
 *
 * A segment's data has a checksum of its own. The rest of its row, which says whose counts these
 * are and from when, has another, in the column `seal`.
 *
 * The calls that take a transaction fail it.
 */
#pragma once

#include "store/sql.h"
#include "store/store.h"
#include "trace/segment.h"

enum {
	TIER_WINDOW = 0,
	/* Both databases take values of up to 1 GB. */
	SEGMENT_MAX_BYTES = 512 << 20,
};

struct segment_row {
	const struct store_series *series;
	int64_t id;
	int64_t tier;
	uint64_t tag;
	struct store_totals totals;
	bool is_damaged; /* only rows_scan() gives such rows; their figures mean nothing */
};

VEC_STRUCT(segment_rows, struct segment_row);

/* Each appends, ordered by binary, labels, kind and event. Times are not looked at, and totals stay
 * zero. */
void series_select(struct sql *sql, const struct store_selection *selection,
		   struct store_series_list *out);
void series_select_id(struct sql *sql, int64_t id, struct store_series_list *out);

void series_delete_if_empty(struct sql *sql, const struct store_series *series);

/* Appends the segments and sums that overlap the selection's times, in rows_compare()'s order. */
void rows_select(struct sql *sql, const struct store_series *series,
		 const struct store_selection *selection, struct segment_rows *out);

/* The same, but a row with a wrong checksum is marked, and does not fail the transaction. */
void rows_scan(struct sql *sql, const struct store_series *series,
	       const struct store_selection *selection, struct segment_rows *out);

/* By the start of the span; there, higher tiers first. */
int rows_compare(const struct segment_row *a, const struct segment_row *b);

/* Adds *row to its series, which is found by key and labels and created if need be. */
void row_insert(struct sql *sql, const struct segment_row *row, struct segment data);

/* False if it was gone already. */
bool row_delete(struct sql *sql, const struct segment_row *row);

/* The row's data, valid until the next statement. Damage is returned as -EBADMSG, and leaves the
 * transaction sound. */
int row_fetch(struct sql *sql, const struct segment_row *row, struct segment *out);

/* Whether a row that an earlier transaction saw is still there. */
bool row_exists(struct sql *sql, const struct segment_row *row);

/* Given the rows from a sum on, how many of them it stands in for, itself included; 0 if it is
 * stale. *windows is how many of those are of TIER_WINDOW. */
size_t rows_spanned(const struct segment_row *rows, size_t count, size_t *windows);

/* Appends as few of one series' ordered rows as hold all their counts once. 0 or -ENOMEM. */
int rows_cover(const struct segment_row *rows, size_t count, bool with_sums,
	       struct segment_rows *out);

/* The tag and totals of those rows that are of TIER_WINDOW, as a row of the first's series. */
struct segment_row rows_total(const struct segment_row *rows, size_t count);

/* Sums the ordered rows of one or more series into the empty *out, reading as few as it can.
 * Fails as row_fetch() does, to which a row that is gone is damage. */
int rows_read(struct sql *sql, const struct segment_row *rows, size_t count,
	      struct trace_list *out);

/* Encodes @traces into the empty *data, and fills in the totals that follow from them. */
int row_encode(struct segment_row *row, const struct trace_list *traces, struct writer *data,
	       struct diag *diag);
