/* trace.h - the record that lbrd counts, and sorted lists of it. */
#pragma once

#include "base/vec.h"

/* Addresses are link-time virtual addresses, or one of these. */
#define TRACE_UNKNOWN ((uint64_t)0)	       /* outside the binary */
#define TRACE_NONE UINT64_MAX		       /* as branch: a run alone; as to: a branch alone */
#define TRACE_EXTERNAL (UINT64_MAX - 1)	       /* as branch: a run entered from elsewhere */
#define TRACE_EXTERNAL_RETURN (UINT64_MAX - 2) /* as branch: a run entered by a return */
/* As branch, or as a sample: fdata named a place that the binary does not have. */
#define TRACE_MISFIT (UINT64_MAX - 3)

/* Traces of different kinds are never summed or kept in one list. */
enum trace_kind {
	/* A taken branch at `branch` landed on `from`, and execution ran straight on to `to`. */
	TRACE_BRANCHES,
	/* A plain sample at `from`; `branch` and `to` are 0. */
	TRACE_SAMPLES,
	/* The instruction at `from` touched the data at `to`; `branch` is 0. */
	TRACE_MEMORY,
	/* The branch at `from` was about to go to `to`, as the registers of a plain sample showed.
	 * That is the next instruction if it was not to be taken. `branch` is 0. */
	TRACE_OUTCOMES,
};

/* A word for it, such as "samples". */
const char *trace_kind_name(enum trace_kind kind);

/* Whether traces of this kind only add to a profile that branches or plain samples make. */
static inline bool trace_kind_is_auxiliary(enum trace_kind kind)
{
	return kind == TRACE_MEMORY || kind == TRACE_OUTCOMES;
}

/* The key is (branch, from, to). Counts are at most COUNT_MAX. */
struct trace {
	uint64_t branch, from, to;
	uint64_t count;
	uint64_t mispreds : 63;
	/* The sender declared `branch` a return. A sum is declared if any of its parts is. */
	uint64_t is_return : 1;
};

/* A list is "normal" when its keys rise strictly. */
VEC_STRUCT(trace_list, struct trace);

/* Whether it is a place in the binary, and none of the values above. */
static inline bool trace_is_address(uint64_t address)
{
	return address - 1 < TRACE_EXTERNAL_RETURN - 1;
}

/* The bytes from the start of its run to the first of its last instruction, both included. It is 0
 * if there is no run, or one too long to be real. */
static inline double trace_run_bytes(const struct trace *trace)
{
	bool has_run = trace_is_address(trace->from) && trace->to >= trace->from &&
		       trace->to - trace->from < UINT16_MAX;

	return has_run ? (double)(trace->to - trace->from + 1) : 0;
}

static inline int trace_compare(const struct trace *a, const struct trace *b)
{
	if (a->branch != b->branch)
		return COMPARE(a->branch, b->branch);
	return a->from != b->from ? COMPARE(a->from, b->from) : COMPARE(a->to, b->to);
}

/* The same order, without a branch to mispredict. */
static inline bool trace_is_before(const struct trace *a, const struct trace *b)
{
	return (a->branch < b->branch) |
	       ((a->branch == b->branch) &
		((a->from < b->from) | ((a->from == b->from) & (a->to < b->to))));
}

static inline bool trace_same_key(const struct trace *a, const struct trace *b)
{
	return !((a->branch ^ b->branch) | (a->from ^ b->from) | (a->to ^ b->to));
}

/* Adds the counts of @part to those of @sum, which has the same key. */
static inline void trace_add(struct trace *sum, const struct trace *part)
{
	sum->count = count_add(sum->count, part->count);
	sum->mispreds = count_add(sum->mispreds, part->mispreds);
	sum->is_return |= part->is_return;
}

/* The sum of its counts. */
uint64_t trace_list_total(const struct trace_list *list);

bool trace_list_is_normal(const struct trace_list *list);

/* Sorts the list and sums equal keys. -ENOMEM loses nothing. */
int trace_list_normalize(struct trace_list *list);

/* Adds the normal list @part to the normal list @sum. -ENOMEM changes nothing. */
int trace_list_merge(struct trace_list *sum, const struct trace_list *part);
