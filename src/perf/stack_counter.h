/* stack_counter.h - turns branch stacks into counts of traces, while the caller reads on.
 *
 * Each branch and the run of code after it give one key (branch, from, to) as in trace/trace.h,
 * made of locations (objects.h) with flags in their spare bits. One batch of stacks fills while
 * other cores count the one before it, which on two idle cores saves a tenth of a conversion's
 * time. So a stack's bytes must stay where they are until the second stack_counter_start() after it
 * was added, or until a stack_counter_wait() after the first.
 *
 * Threads: one caller.
 */
#pragma once

#include "base/thread.h"
#include "perf/count_table.h"
#include "perf/kernel.h"
#include "perf/tasks.h"

enum {
	STACK_COUNTER_MAX_WORKERS = 8, /* each has a table of its own */
	STACK_MAX_DEPTH = 4096,	       /* a record of perf.data holds fewer */
};

/* perf's struct perf_branch_entry, wherever in a file it lies. */
struct __attribute__((packed, may_alias)) branch_entry {
	uint64_t from, to, flags;
};

enum {
	BRANCH_MISPREDICTED = 1 << 0,
	BRANCH_PREDICTED = 1 << 1,
	BRANCH_TYPE_SHIFT = 20,
	BRANCH_SPECULATION_MASK = 3 << 24,
	BRANCH_WRONG_PATH = 1 << 24, /* AMD records what it began to run and took back */
};

struct waiting_stack {
	const void *data; /* struct branch_entry, or what parse() takes */
	struct address_space *space;
	struct kernel_mapping kernel; /* zeroed unless its branches are wanted */
	uint64_t line;		      /* for parse() */
	uint32_t bytes;
	bool is_filtered, may_be_skylake;
	uint8_t fate; /* FATE_KEPT unless it is only to be counted as lost */
};

/* A batch holds the space of each run of stacks that share one. */
VEC_STRUCT(stack_batch, struct waiting_stack);

/* What one thread has counted. It is aligned, so that two never write to one cache line. */
struct stack_counts {
	_Alignas(64) struct count_table table;
	uint64_t lost[FATE_COUNT];
	struct branch_entry *parsed;
	uint64_t malformed_line; /* the first that parse() refused, or 0 */
};

/* A zeroed one needs only `tasks`. */
struct stack_counter {
	struct tasks *tasks;
	/* If set, makes up to STACK_MAX_DEPTH branches of a stack's bytes, on any thread. Returns
	 * their number, or -EINVAL. */
	int (*parse)(const char *text, size_t length, struct branch_entry *branches);
	struct stack_batch counting;
	struct thread thread;
	int result;
	struct stack_counts workers[STACK_COUNTER_MAX_WORKERS]; /* to be read after a wait */
	struct stack_batch filling;
};

/* 0 or -ENOMEM. */
int stack_counter_add(struct stack_counter *counter, const struct waiting_stack *stack);

/* Waits for the batch before, and starts on the stacks that have been added since. */
int stack_counter_start(struct stack_counter *counter, struct diag *diag);
int stack_counter_wait(struct stack_counter *counter, struct diag *diag);

/* Waits too. */
void stack_counter_free(struct stack_counter *counter);

/* The trace in a slot of the table, with locations as its addresses. Returns false for one that
 * @fixes_skylake drops. */
bool stack_trace(const struct count_slot *slot, bool fixes_skylake, struct trace *out);
