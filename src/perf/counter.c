#include "perf/counter.h"

#include <inttypes.h>

#include "base/parallel.h"

enum {
	/* With fewer, starting a thread takes longer than it saves. */
	THREAD_MIN_STACKS = 512
};

static bool last_starts_run(const struct counter *counter)
{
	const struct waiting_stack *last = &counter->batch.items[counter->batch.count - 1];

	return counter->batch.count == 1 || last->space != last[-1].space;
}

int counter_add(struct counter *counter, const struct waiting_stack *stack)
{
	if (vec_push(&counter->batch, *stack) < 0)
		return -ENOMEM;
	if (last_starts_run(counter))
		space_hold(stack->space);
	return 0;
}

static void empty_batch(struct counter *counter)
{
	for (; counter->batch.count; counter->batch.count--)
		if (last_starts_run(counter))
			tasks_release(counter->tasks,
				      counter->batch.items[counter->batch.count - 1].space);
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
	return MIN(counter->batch.count / THREAD_MIN_STACKS + 1, COUNTER_MAX_WORKERS);
}

static int count_share(void *context, size_t share, unsigned worker_number)
{
	struct counter *counter = context;
	struct counter_worker *worker = &counter->workers[worker_number];
	size_t total = counter->batch.count, shares = share_count(counter);
	size_t end = total * (share + 1) / shares;
	int ret = 0;

	if (counter->parse && !worker->parsed) {
		worker->parsed = malloc(STACK_MAX_DEPTH * sizeof(*worker->parsed));
		if (!worker->parsed)
			return -ENOMEM;
	}
	for (size_t i = total * share / shares; i < end && ret == 0; i++)
		ret = count_stack(counter, worker, &counter->batch.items[i]);
	return ret;
}

int counter_run(struct counter *counter, struct diag *diag)
{
	int ret = parallel_for(share_count(counter), count_share, counter);
	uint64_t line = UINT64_MAX;

	empty_batch(counter);
	if (ret != -EINVAL)
		return ret < 0 ? hits_describe(ret, diag) : 0;
	for (size_t i = 0; i < COUNTER_MAX_WORKERS; i++)
		if (counter->workers[i].malformed_line)
			line = MIN(line, counter->workers[i].malformed_line);
	return diag_fail(diag, -EINVAL, "line %" PRIu64 ": the branch stack is malformed", line);
}

void counter_free(struct counter *counter)
{
	empty_batch(counter);
	vec_free(&counter->batch);
	for (size_t i = 0; i < COUNTER_MAX_WORKERS; i++) {
		hits_free(&counter->workers[i].counts.hits);
		free(counter->workers[i].parsed);
	}
}
