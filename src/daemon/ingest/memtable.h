/* memtable.h - counts that are accepted but not yet stored.
 *
 * A fleet sends the same traces again and again, so they are summed in memory, in one trace map for
 * each series and window of time. A flush sorts each map, which then becomes one segment.
 *
 * Threads: one at a time. A zeroed memtable is empty.
 */
#pragma once

#include "store/store.h"
#include "trace/labels.h"

struct memtable {
	struct memtable_series *series; /* by binary, kind, event, labels and window */
	bool is_incomplete;		/* memory ran out, so it must not be stored */
};

/* Traces to add, and where they belong. */
struct memtable_input {
	struct trace_set *set;	 /* its lists may be taken */
	const struct id *binary; /* that all of the set is about; else empty */
	const struct labels *labels;
	int64_t time;
};

/* Returns the memory that it took. */
size_t memtable_add(struct memtable *memtable, const struct memtable_input *input);

/* Moves the counts of @part to @sum. */
void memtable_absorb(struct memtable *sum, struct memtable *part);

/* Stores the counts as the segments of @flush. Fails as store_commit() does. Only memtable_free()
 * may follow. */
int memtable_commit(struct memtable *memtable, struct store_flush flush, struct store *store,
		    struct diag *diag);

void memtable_free(struct memtable *memtable);
