#include "perf/stack_counter.h"

#include <linux/perf_event.h>

#include "base/parallel.h"

enum {
	/* With fewer, starting a thread takes longer than it saves. */
	THREAD_MIN_STACKS = 512
};

/* Skylake sometimes records the newest of its 32 branches twice. Whether that matters depends on
 * the binary, which is not known yet, so the entries that a fix would change are marked. */
enum {
	SKYLAKE_DEPTH = 32,
	SKYLAKE_DROPPED = 2,
};

enum age {
	AGE_ANY,
	AGE_DROPPED,
	AGE_NEWEST_KEPT,
};

/* The prediction bits and the age go above key[0], the branch type above key[1]. */
enum {
	AGE_SHIFT = LOCATION_BITS,
	PREDICTION_SHIFT = LOCATION_BITS + 2,
	TYPE_SHIFT = LOCATION_BITS,
};

/* Leaves the mapping that it finds in *recent. */
static uint64_t location_of(const struct address_space *space, uint64_t address,
			    struct mapping *recent)
{
	if (address - recent->start >= recent->size) {
		const struct mapping *mapping = space_find(space, address);

		if (!mapping)
			return 0;
		*recent = *mapping;
	}
	return address + recent->to_location;
}

static uint64_t age_mark(size_t newer_count)
{
	if (newer_count > SKYLAKE_DROPPED)
		return AGE_ANY;
	return (uint64_t)(newer_count < SKYLAKE_DROPPED ? AGE_DROPPED : AGE_NEWEST_KEPT)
	       << AGE_SHIFT;
}

static bool is_wrong_path(uint64_t flags)
{
	return (flags & BRANCH_SPECULATION_MASK) == BRANCH_WRONG_PATH;
}

static inline void count_branch(struct count_table *table, uint64_t source, uint64_t target,
				uint64_t flags, uint64_t run_end)
{
	count_table_add(table, source | flags << PREDICTION_SHIFT,
			target | flags >> BRANCH_TYPE_SHIFT << TYPE_SHIFT, run_end, 1);
}

/* Inlined for each value of @marks_age, so that the usual loop has no test for it. */
static inline __attribute__((always_inline)) void count_branches(struct stack_counts *counts,
								 const struct waiting_stack *stack,
								 const struct branch_entry *branch,
								 size_t depth, bool marks_age)
{
	const struct branch_entry *end = branch + depth;
	uint64_t run_end = TRACE_NONE, no_runs = stack->is_filtered ? TRACE_NONE : 0;
	struct count_table table = counts->table;
	struct mapping recent = { 0 };
	size_t newer_count = 0;

	for (; branch < end; branch++) {
		uint64_t source = branch->from, target = branch->to, flags = branch->flags, age;

		/* The run went past it. */
		if (unlikely(is_wrong_path(flags))) {
			counts->lost[FATE_WRONG_PATH]++;
			continue;
		}
		if (likely(source - recent.start < recent.size &&
			   target - recent.start < recent.size)) {
			source += recent.to_location;
			target += recent.to_location;
		} else if (is_kernel_address(source | target)) {
			/* An interrupt returns to where it struck, so the run goes on across it. */
			counts->lost[FATE_KERNEL]++;
			continue;
		} else if (!source && !target) {
			counts->lost[FATE_PADDING]++;
			run_end = TRACE_NONE;
			continue;
		} else {
			target = location_of(stack->space, target, &recent);
			source = location_of(stack->space, source, &recent);
		}
		age = marks_age ? age_mark(newer_count++) : 0;
		count_branch(&table, source | age, target, flags, run_end);
		run_end = source | no_runs;
	}
	counts->table.room = table.room;
}

/* A stack of user code alone may still show where interrupts entered and left the kernel. */
static bool has_kernel_code(const struct branch_entry *branches, size_t depth)
{
	for (size_t i = 0; i < depth; i++)
		if (is_kernel_address(branches[i].from & branches[i].to))
			return true;
	return false;
}

/* Counts the entries that the pass over user code has given up as the kernel's. */
static void count_kernel_branches(struct stack_counts *counts, const struct waiting_stack *stack,
				  const struct branch_entry *branches, size_t depth)
{
	uint64_t run_end = TRACE_NONE;

	for (const struct branch_entry *branch = branches; branch < branches + depth; branch++) {
		uint64_t source = is_kernel_address(branch->from)
					  ? kernel_location(stack->kernel, branch->from)
					  : 0;
		uint64_t target = is_kernel_address(branch->to)
					  ? kernel_location(stack->kernel, branch->to)
					  : 0;

		if (is_wrong_path(branch->flags))
			continue;
		if (source || target) {
			counts->lost[FATE_KERNEL]--;
			count_branch(&counts->table, source, target, branch->flags, run_end);
		}
		run_end = source && !stack->is_filtered ? source : TRACE_NONE;
	}
}

bool stack_trace(const struct count_slot *slot, bool fixes_skylake, struct trace *out)
{
	enum age age = fixes_skylake ? slot->key[0] >> AGE_SHIFT & 3 : AGE_ANY;
	uint64_t type = slot->key[1] >> TYPE_SHIFT;

	*out = (struct trace){
		.branch = slot->key[0] & LOCATION_MASK,
		.from = slot->key[1] & LOCATION_MASK,
		.to = age == AGE_NEWEST_KEPT ? TRACE_NONE : slot->key[2],
		.count = slot->count,
		.mispreds =
			slot->key[0] >> PREDICTION_SHIFT == BRANCH_MISPREDICTED ? slot->count : 0,
		.is_return = type == PERF_BR_RET,
	};
	return age != AGE_DROPPED;
}

static bool starts_run(const struct stack_batch *batch, size_t index)
{
	return !index || batch->items[index].space != batch->items[index - 1].space;
}

int stack_counter_add(struct stack_counter *counter, const struct waiting_stack *stack)
{
	if (vec_push(&counter->filling, *stack) < 0)
		return -ENOMEM;
	if (starts_run(&counter->filling, counter->filling.count - 1))
		space_hold(stack->space);
	return 0;
}

static void empty_batch(struct stack_counter *counter, struct stack_batch *batch)
{
	for (; batch->count; batch->count--)
		if (starts_run(batch, batch->count - 1))
			tasks_release(counter->tasks, batch->items[batch->count - 1].space);
}

/* The branches are lost for @fate, unless they would have been lost anyway. */
static void lose_branches(uint64_t *lost, const struct branch_entry *branches, size_t depth,
			  enum recording_fate fate)
{
	for (size_t i = 0; i < depth; i++) {
		uint64_t both = branches[i].from | branches[i].to;

		if (is_wrong_path(branches[i].flags))
			lost[FATE_WRONG_PATH]++;
		else
			lost[is_kernel_address(both) ? FATE_KERNEL : both ? fate : FATE_PADDING]++;
	}
}

static int count_stack(const struct stack_counter *counter, struct stack_counts *counts,
		       const struct waiting_stack *stack)
{
	const struct branch_entry *branches = counter->parse ? counts->parsed : stack->data;
	int depth = (int)(stack->bytes / sizeof(struct branch_entry)), ret;

	if (counter->parse)
		depth = counter->parse(stack->data, stack->bytes, counts->parsed);
	if (depth < 0) {
		counts->malformed_line = stack->line;
		return depth;
	}
	ret = count_table_reserve(&counts->table, (size_t)depth);
	if (ret < 0)
		return ret;
	if (stack->fate == FATE_OTHER_PROCESS)
		counts->lost[FATE_OTHER_PROCESS] += (size_t)depth;
	else if (stack->fate != FATE_KEPT)
		lose_branches(counts->lost, branches, (size_t)depth, stack->fate);
	else if (stack->may_be_skylake && depth == SKYLAKE_DEPTH)
		count_branches(counts, stack, branches, SKYLAKE_DEPTH, true);
	else
		count_branches(counts, stack, branches, (size_t)depth, false);
	if (stack->kernel.address && has_kernel_code(branches, (size_t)depth))
		count_kernel_branches(counts, stack, branches, (size_t)depth);
	return 0;
}

static size_t share_count(const struct stack_counter *counter)
{
	return MIN(counter->counting.count / THREAD_MIN_STACKS + 1, STACK_COUNTER_MAX_WORKERS);
}

static int count_share(void *context, size_t share, unsigned worker_number)
{
	struct stack_counter *counter = context;
	struct stack_counts *counts = &counter->workers[worker_number];
	size_t total = counter->counting.count, shares = share_count(counter);
	size_t end = total * (share + 1) / shares;

	if (counter->parse && !counts->parsed) {
		counts->parsed = malloc(STACK_MAX_DEPTH * sizeof(*counts->parsed));
		if (!counts->parsed)
			return -ENOMEM;
	}
	for (size_t i = total * share / shares; i < end; i++) {
		int ret = count_stack(counter, counts, &counter->counting.items[i]);

		if (ret < 0)
			return ret;
	}
	return 0;
}

static void *count_batch(void *context)
{
	struct stack_counter *counter = context;

	counter->result = parallel_for(share_count(counter), count_share, counter);
	return NULL;
}

int stack_counter_start(struct stack_counter *counter, struct diag *diag)
{
	struct stack_batch full = counter->filling;
	int ret = stack_counter_wait(counter, diag);

	if (ret < 0)
		return ret;
	counter->filling = counter->counting;
	counter->counting = full;
	if (full.count < THREAD_MIN_STACKS ||
	    thread_start(&counter->thread, "count", count_batch, counter, diag) < 0)
		count_batch(counter);
	return 0;
}

int stack_counter_wait(struct stack_counter *counter, struct diag *diag)
{
	uint64_t line = UINT64_MAX;

	thread_join(&counter->thread);
	empty_batch(counter, &counter->counting);
	if (counter->result != -EINVAL)
		return counter->result < 0 ? count_table_describe(counter->result, diag) : 0;
	for (size_t i = 0; i < STACK_COUNTER_MAX_WORKERS; i++)
		if (counter->workers[i].malformed_line)
			line = MIN(line, counter->workers[i].malformed_line);
	return diag_fail(diag, -EINVAL, "line %" PRIu64 ": the branch stack is malformed", line);
}

void stack_counter_free(struct stack_counter *counter)
{
	struct diag ignored;

	stack_counter_wait(counter, &ignored);
	empty_batch(counter, &counter->filling);
	vec_free(&counter->filling);
	vec_free(&counter->counting);
	for (size_t i = 0; i < STACK_COUNTER_MAX_WORKERS; i++) {
		count_table_free(&counter->workers[i].table);
		free(counter->workers[i].parsed);
	}
}
