/* counter.h - counts batches of branch stacks on other cores, while the caller reads on.
 *
 * One batch fills while the one before it is counted, which on two idle cores saves a tenth of a
 * conversion's time. A stack's bytes must stay where they are until the second counter_start()
 * after its counter_add(), or a counter_wait() after the first.
 *
 * Threads: one caller.
 */
#pragma once

#include "base/thread.h"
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

/* A vec (base/vec.h). It holds the space of each run of stacks that share one. */
struct stack_batch {
	struct waiting_stack *items;
	size_t count, capacity;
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
	struct stack_batch counting;
	struct thread thread;
	int result;
	struct counter_worker workers[COUNTER_MAX_WORKERS]; /* to be read after counter_wait() */
	struct stack_batch filling;
};

/* 0 or -ENOMEM. */
int counter_add(struct counter *counter, const struct waiting_stack *stack);

/* Waits for the batch before, and starts on the stacks that have been added since. */
int counter_start(struct counter *counter, struct diag *diag);
int counter_wait(struct counter *counter, struct diag *diag);

/* Waits too. */
void counter_free(struct counter *counter);
