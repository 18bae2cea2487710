/* counter.h - gathers branch stacks into a batch, and counts that on all cores.
 *
 * A stack's bytes must stay where they are until the counter_run() after its counter_add().
 *
 * Threads: one caller.
 */
#pragma once

#include "perf/stacks.h"

enum {
	COUNTER_MAX_WORKERS = 8, /* each has a table of its own */
};

struct waiting_stack {
	const void *data; /* struct branch, or what parse() takes */
	struct space *space;
	uint64_t line; /* for parse() */
	uint32_t bytes;
	bool is_filtered, may_be_skylake;
	uint8_t fate; /* FATE_KEPT unless it is only to be counted as lost */
};

/* Aligned, so that two threads never write to one cache line. */
struct counter_worker {
	_Alignas(64) struct stack_counts counts;
	struct branch *parsed;
	uint64_t malformed_line; /* the first that parse() refused, or 0 */
};

/* A zeroed one needs only `tasks`. */
struct counter {
	struct tasks *tasks;
	/* If set, makes up to STACK_MAX_DEPTH branches of a stack's bytes, on any thread. Returns
	 * their number, or -EINVAL. */
	int (*parse)(const char *text, size_t length, struct branch *branches);
	VEC(struct waiting_stack) batch; /* holds the space of each run of stacks that share one */
	struct counter_worker workers[COUNTER_MAX_WORKERS];
};

/* 0 or -ENOMEM. */
int counter_add(struct counter *counter, const struct waiting_stack *stack);

/* Counts the batch into the workers' tables, and empties it. */
int counter_run(struct counter *counter, struct diag *diag);
void counter_free(struct counter *counter);
