#include "perf/counter.h"

#include <inttypes.h>

#include "base/parallel.h"

enum {
	/* With fewer, starting a thread takes longer than it saves. */
	THREAD_MIN_STACKS = 512
};

static bool starts_run(const struct stack_batch *batch, size_t index)
{
	return !index || batch->items[index].space != batch->items[index - 1].space;
}

int counter_add(struct counter *counter, const struct waiting_stack *stack)
{
	if (vec_push(&counter->filling, *stack) < 0)
		return -ENOMEM;
	if (starts_run(&counter->filling, counter->filling.count - 1))
		space_hold(stack->space);
	return 0;
}

static void empty_batch(struct counter *counter, struct stack_batch *batch)
{
	for (; batch->count; batch->count--)
		if (starts_run(batch, batch->count - 1))
			tasks_release(counter->tasks, batch->items[batch->count - 1].space);
}

static int count_stack(const struct counter *counter, struct counter_worker *worker,
		       const struct waiting_stack *waiting)
{
	struct stack stack = { .branches = waiting->data,
			       .depth = waiting->bytes / sizeof(struct branch),
			       .space = waiting->space,
			       .is_filtered = waiting->is_filtered,
			       .may_be_skylake = waiting->may_be_skylake };

	if (counter->parse) {
		int depth = counter->parse(waiting->data, waiting->bytes, worker->parsed);

		if (depth < 0) {
			worker->malformed_line = waiting->line;
			return depth;
		}
		stack.branches = worker->parsed;
		stack.depth = (size_t)depth;
	}
	if (waiting->fate == FATE_KEPT)
		return stack_count(&worker->counts, &stack);
	if (waiting->fate == FATE_OTHER_PROCESS)
		worker->counts.lost[FATE_OTHER_PROCESS] += stack.depth;
	else
		stack_lose(&worker->counts, &stack, waiting->fate);
	return 0;
}

static size_t share_count(const struct counter *counter)
{
	return MIN(counter->counting.count / THREAD_MIN_STACKS + 1, COUNTER_MAX_WORKERS);
}

static int count_share(void *context, size_t share, unsigned worker_number)
{
	struct counter *counter = context;
	struct counter_worker *worker = &counter->workers[worker_number];
	size_t total = counter->counting.count, shares = share_count(counter);
	size_t end = total * (share + 1) / shares;
	int ret = 0;

	if (counter->parse && !worker->parsed) {
		worker->parsed = malloc(STACK_MAX_DEPTH * sizeof(*worker->parsed));
		if (!worker->parsed)
			return -ENOMEM;
	}
	for (size_t i = total * share / shares; i < end && ret == 0; i++)
		ret = count_stack(counter, worker, &counter->counting.items[i]);
	return ret;
}

static void *count_batch(void *context)
{
	struct counter *counter = context;

	counter->result = parallel_for(share_count(counter), count_share, counter);
	return NULL;
}

int counter_start(struct counter *counter, struct diag *diag)
{
	struct stack_batch full = counter->filling;
	int ret = counter_wait(counter, diag);

	if (ret < 0)
		return ret;
	counter->filling = counter->counting;
	counter->counting = full;
	if (full.count < THREAD_MIN_STACKS ||
	    thread_start(&counter->thread, "count", count_batch, counter, diag) < 0)
		count_batch(counter);
	return 0;
}

int counter_wait(struct counter *counter, struct diag *diag)
{
	uint64_t line = UINT64_MAX;

	thread_join(&counter->thread);
	empty_batch(counter, &counter->counting);
	if (counter->result != -EINVAL)
		return counter->result < 0 ? hits_describe(counter->result, diag) : 0;
	for (size_t i = 0; i < COUNTER_MAX_WORKERS; i++)
		if (counter->workers[i].malformed_line)
			line = MIN(line, counter->workers[i].malformed_line);
	return diag_fail(diag, -EINVAL, "line %" PRIu64 ": the branch stack is malformed", line);
}

void counter_free(struct counter *counter)
{
	struct diag ignored;

	counter_wait(counter, &ignored);
	empty_batch(counter, &counter->filling);
	vec_free(&counter->filling);
	vec_free(&counter->counting);
	for (size_t i = 0; i < COUNTER_MAX_WORKERS; i++) {
		hits_free(&counter->workers[i].counts.hits);
		free(counter->workers[i].parsed);
	}
}
