/* stacks.h - turns branch stacks into counts of traces between places (objects.h).
 *
 * A key is (branch, from, to) as in trace/trace.h, with flags in the spare bits.
 */
#pragma once

#include "perf/hits.h"
#include "perf/recording.h"
#include "perf/tasks.h"

enum {
	STACK_MAX_DEPTH = 4096, /* a record of perf.data holds fewer */
};

/* perf's struct perf_branch_entry, wherever in a file it lies. */
struct __attribute__((packed, may_alias)) branch {
	uint64_t from, to, flags;
};

enum {
	BRANCH_MISPREDICTED = 1 << 0,
	BRANCH_PREDICTED = 1 << 1,
	BRANCH_TYPE_SHIFT = 20,
};

/* What one thread has counted. A zeroed one is empty. */
struct stack_counts {
	struct hits hits;
	uint64_t lost[FATE_COUNT];
};

struct stack {
	const struct branch *branches; /* newest first */
	size_t depth;
	const struct space *space;
	bool is_filtered;    /* it holds only some kinds of branch, so it shows no runs */
	bool may_be_skylake; /* the CPU is one, or is not known yet */
};

/* Fails as hits_reserve() does, and then counts nothing. */
int stack_count(struct stack_counts *counts, const struct stack *stack);

/* Counts the stack's branches as lost: for @fate, unless they would have been lost anyway. */
void stack_lose(struct stack_counts *counts, const struct stack *stack, enum recording_fate fate);

/* The trace in a slot of the table, with places as its addresses. Returns false for one that
 * @fixes_skylake drops. */
bool stack_trace(const struct hit *slot, bool fixes_skylake, struct trace *out);

static inline bool is_kernel_address(uint64_t address)
{
	return address >> 63;
}
