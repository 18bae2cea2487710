/* passes.h - the passes of resolve(), each of which takes a stretch of a normal list of traces. */
#pragma once

#include "profile/location.h"

/* branches.c: judges the traces from @first to @end, which must not split those of one `branch`. */
void branches_resolve(struct resolve_task *task, const struct trace *traces, size_t first,
		      size_t end);

struct run_order {
	const struct trace *traces; /* normal, and judged */
	struct sort_pair *by_from;  /* the `from` and the index of each */
	size_t count;
};

/* runs.c: takes by_from[@first] up to by_from[@end], which should not split a function. */
void runs_resolve(struct resolve_task *task, const struct run_order *order, size_t first,
		  size_t end);

/* samples.c */
void samples_resolve(struct resolve_task *task, const struct trace *traces, size_t first,
		     size_t end);
void samples_resolve_memory(struct resolve_task *task, const struct trace_list *memory,
			    struct profile *profile);

/* branches.c: gives a run to each of @traces that has none, as the newest branch of a stack. */
void branches_impute(struct resolve_task *task, struct trace *traces, size_t count);
