/* executions.h - how often each address ran: overlapping runs, summed into a step function. */
#pragma once

#include "base/sort.h"
#include "trace/trace.h"

/* A `value` is the count from its `key`, an address, up to the next step's. The first key is 0. */
VEC_STRUCT(executions, struct sort_pair);

/* Fills in the zeroed @executions. A run reaches from `from` to `to`, both included. 0 or -ENOMEM.
 */
int executions_make(struct executions *executions, const struct trace_list *runs);

/* The step that holds @address. */
static inline const struct sort_pair *executions_at(const struct executions *executions,
						    uint64_t address)
{
	return executions->items +
	       count_up_to(executions->items + 1, executions->count - 1, key, address);
}

/* The same, from a @step at or a little below @address. */
static inline const struct sort_pair *
executions_move(const struct executions *executions, const struct sort_pair *step, uint64_t address)
{
	while (step + 1 < executions->items + executions->count && step[1].key <= address)
		step++;
	return step;
}

/* The sum of the counts of all addresses from @start up to @end. */
double executions_sum(const struct executions *executions, uint64_t start, uint64_t end);

/* Whether anything from @start up to @end ran. */
static inline bool executions_within(const struct executions *executions, uint64_t start,
				     uint64_t end)
{
	const struct sort_pair *step = executions_at(executions, start);

	return step->value ||
	       (step + 1 < executions->items + executions->count && step[1].key < end);
}
