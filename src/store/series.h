/* series.h - the rows of the table `series`. The calls fail their transaction. */
#pragma once

#include "store/id_list.h"
#include "store/internal.h"

enum {
	/* Those who go through the whole store take the rows of this many series at a time. */
	SERIES_AT_ONCE = 4096,
};

/* The column `kind` has the rate too. */
static inline int64_t series_kind(const struct trace_key *key)
{
	return key->kind | key->rate << 8;
}

/* What a label set must match to be in @selection. */
struct labels series_wanted_labels(struct sql *sql, const struct store_selection *selection);

/* Appends, ordered by binary, labels, kind, event and rate. Times are not looked at, and totals
 * stay zero. */
void series_select(struct sql *sql, const struct store_selection *selection,
		   struct store_series_list *out);

/* The same for the binaries @ids, which are in order, instead of the selection's. */
void series_select_binaries(struct sql *sql, const struct store_selection *selection,
			    const struct id *ids, size_t count, struct store_series_list *out);

/* The same for the next few thousand series of all binaries, whose ids follow @after. Returns the
 * id to go on from, or 0 at the end. */
int64_t series_select_after(struct sql *sql, const struct store_selection *selection, int64_t after,
			    struct store_series_list *out);

/* The same in any order. */
void series_select_ids(struct sql *sql, struct id_list *ids, struct store_series_list *out);
