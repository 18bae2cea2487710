/* series.h - the rows of the table `series`. The calls fail their transaction. */
#pragma once

#include "store/id_list.h"
#include "store/internal.h"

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

/* The same in any order. */
void series_select_ids(struct sql *sql, struct id_list *ids, struct store_series_list *out);
