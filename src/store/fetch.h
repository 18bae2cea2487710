/* fetch.h - reads the data of segments, and sums it.
 *
 * A round trip for each segment would make a distant database useless. So a reader first plans
 * which rows it will want, and in what order. Their data then comes in shares of a bounded size. A
 * row that is not in the plan is fetched alone.
 */
#pragma once

#include "store/rows.h"

/* Set `sql` and fill `plan`; the rest starts zeroed. */
struct fetcher {
	struct sql *sql;
	struct segment_rows plan;
	size_t next;		    /* the first of the plan that was not taken or passed over */
	size_t first;		    /* the one that `loaded` starts with */
	VEC(struct segment) loaded; /* without data if it is missing or taken */
};

/* Frees the plan too. The fetcher can then be used again. */
void fetcher_clear(struct fetcher *fetcher);

/* The row's data, which the caller frees. Damage is returned as -EBADMSG, and leaves the
 * transaction sound. A row that is gone is damage. */
int fetcher_take(struct fetcher *fetcher, const struct segment_row *row, struct segment *out);

/* Plans for fetcher_sum() with the same rows. */
void fetcher_plan_sum(struct fetcher *fetcher, const struct segment_row *rows, size_t count);

/* Sums the ordered rows of one or more series into the empty *out, reading as few as it can. Fails
 * as fetcher_take() does. */
int fetcher_sum(struct fetcher *fetcher, const struct segment_row *rows, size_t count,
		struct trace_list *out);
