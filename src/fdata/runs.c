#include "fdata/runs.h"

#include "binary/arch.h"
#include "binary/cfg.h"

/* Samples begin and end anywhere, so a busy block is left as often as it was entered only by
 * chance: up to 5% of such blocks are. Of complete counts nearly all are, and 65% in Python, part
 * of whose code llvm-bolt cannot instrument. */
enum {
	MIN_BUSY_COUNT = 200,
	MIN_BALANCED_BLOCKS = 5,
	MIN_BALANCED_PERCENT = 40,
};

/* The sum of all runs that are open can pass any count. */
__extension__ typedef unsigned __int128 run_sum;

/* The part of a sorted list that the walk has not reached. */
struct pending {
	const struct trace *next, *end;
};

struct block_walk {
	const struct binary *binary;
	struct pending departures; /* the branches, by source */
	struct pending arrivals;   /* the same, by target */
	struct pending steps;
	struct trace_list open; /* runs that have no end yet; the newest ends first */
	run_sum open_count;
	struct trace_list *out;
	size_t busy_blocks, balanced_blocks;
	bool is_out_of_memory;
};

static void emit(struct block_walk *walk, struct trace trace)
{
	walk->is_out_of_memory |= vec_push(walk->out, trace) < 0;
}

static void open_runs(struct block_walk *walk, const struct trace *start)
{
	if (vec_push(&walk->open, *start) < 0)
		walk->is_out_of_memory = true;
	else
		walk->open_count += start->count;
}

/* Ends @count runs, or all that are open, at the instruction @to. */
static void end_runs(struct block_walk *walk, run_sum count, uint64_t to)
{
	while (count && walk->open.count) {
		struct trace *newest = &walk->open.items[walk->open.count - 1], run = *newest;

		run.to = to;
		run.count = (uint64_t)MIN(count, newest->count);
		emit(walk, run);
		newest->mispreds = 0;
		newest->count -= run.count;
		walk->open.count -= !newest->count;
		walk->open_count -= run.count;
		count -= run.count;
	}
}

/* Branches to places below @address get no run: they start no block. */
static void pass_arrivals(struct block_walk *walk, uint64_t address)
{
	struct pending *arrivals = &walk->arrivals;

	for (; arrivals->next < arrivals->end && arrivals->next->from < address; arrivals->next++)
		emit(walk, *arrivals->next);
}

/* A run from outside into a block that is no entry would be taken for the return from a call, and
 * would add the step out of that call's block a second time. */
static void take_arrivals(struct block_walk *walk, const struct function *function,
			  const struct block *block)
{
	struct pending *arrivals = &walk->arrivals;
	uint64_t start = function->address + block->start;

	pass_arrivals(walk, start);
	for (; arrivals->next < arrivals->end && arrivals->next->from == start; arrivals->next++) {
		bool is_entry = block->flags & (BLOCK_ENTRY | BLOCK_LANDING_PAD);

		if (arrivals->next->count &&
		    (is_entry || function_holds(function, arrivals->next->branch)))
			open_runs(walk, arrivals->next);
		else
			emit(walk, *arrivals->next);
	}
}

/* Takes the departures from @start up to @end off the list. */
static struct pending take_departures(struct pending *all, uint64_t start, uint64_t end)
{
	struct pending taken;

	while (all->next < all->end && all->next->branch < start)
		all->next++;
	taken.next = all->next;
	while (all->next < all->end && all->next->branch < end)
		all->next++;
	taken.end = all->next;
	return taken;
}

static enum insn_kind kind_at(const struct block_walk *walk, const struct function *function,
			      uint64_t address)
{
	return function_decode(walk->binary, function, address - function->address).kind;
}

/* How often the block ran, to judge by what leaves it and by its busiest call. */
static run_sum count_departures(const struct block_walk *walk, const struct function *function,
				struct pending departures, uint64_t step_count)
{
	run_sum leaving = step_count, site = 0, busiest = 0;

	for (const struct trace *trace = departures.next; trace < departures.end; trace++) {
		if (trace > departures.next && trace->branch != trace[-1].branch)
			site = 0;
		if (insn_is_call(kind_at(walk, function, trace->branch)))
			site += trace->count;
		else
			leaving += trace->count;
		busiest = MAX(busiest, site);
	}
	return MAX(leaving, busiest);
}

/* The step into the block at @address, or NULL. */
static const struct trace *take_step(struct pending *steps, uint64_t address)
{
	if (steps->next < steps->end && steps->next->from == address)
		return steps->next++;
	return NULL;
}

static void walk_block(struct block_walk *walk, const struct function *function,
		       const struct cfg *cfg, uint32_t index)
{
	const struct block *block = &cfg->blocks[index];
	uint64_t start = function->address + block->start, last = function->address + block->last;
	uint64_t end = start + cfg_block_bytes(cfg, index);
	struct pending departures = take_departures(&walk->departures, start, end);
	const struct trace *step = take_step(&walk->steps, end);
	uint64_t step_count = step ? step->count : 0;
	run_sum count = count_departures(walk, function, departures, step_count);
	run_sum fallen_in = walk->open_count;

	take_arrivals(walk, function, block);
	if (walk->open_count - fallen_in >= MIN_BUSY_COUNT && count && index > 0) {
		walk->busy_blocks++;
		walk->balanced_blocks += count == walk->open_count;
	}
	if (count > walk->open_count) {
		uint64_t unexplained = (uint64_t)MIN(count - walk->open_count, COUNT_MAX);

		open_runs(walk, &(struct trace){ TRACE_NONE, start, .count = unexplained });
	}
	for (const struct trace *trace = departures.next; trace < departures.end; trace++)
		if (!insn_is_call(kind_at(walk, function, trace->branch)) &&
		    walk->open_count > step_count)
			end_runs(walk, MIN(trace->count, walk->open_count - step_count),
				 trace->branch);
	if (walk->open_count && kind_at(walk, function, last) == INSN_RETURN)
		emit(walk, (struct trace){ last, TRACE_UNKNOWN, TRACE_NONE,
					   .count = (uint64_t)MIN(walk->open_count, COUNT_MAX) });
	if (walk->open_count > step_count)
		end_runs(walk, walk->open_count - step_count, last);
	if (step && !step_count)
		emit(walk, (struct trace){ TRACE_NONE, last, .to = end });
}

static bool has_counts(struct block_walk *walk, const struct function *function)
{
	uint64_t end = function->address + function->size;

	pass_arrivals(walk, function->address);
	take_departures(&walk->departures, function->address, function->address);
	return (walk->arrivals.next < walk->arrivals.end && walk->arrivals.next->from < end) ||
	       (walk->departures.next < walk->departures.end &&
		walk->departures.next->branch < end) ||
	       (walk->steps.next < walk->steps.end && walk->steps.next->from < end);
}

static void walk_functions(struct block_walk *walk)
{
	vec_foreach (function, &walk->binary->functions) {
		const struct cfg *cfg;

		if (!has_counts(walk, function))
			continue;
		cfg = binary_cfg(walk->binary, function_index(walk->binary, function));
		walk->is_out_of_memory |= !cfg;
		if (walk->is_out_of_memory)
			return;
		for (uint32_t i = 0; i < cfg->block_count; i++)
			walk_block(walk, function, cfg, i);
	}
	pass_arrivals(walk, TRACE_NONE);
}

static struct pending all_of(const struct trace_list *list)
{
	return (struct pending){ list->items,
				 list->count ? list->items + list->count : list->items };
}

static int compare_targets(const void *a, const void *b)
{
	const struct trace *left = a, *right = b;

	return left->from != right->from ? COMPARE(left->from, right->from)
					 : COMPARE(left->branch, right->branch);
}

int runs_rebuild(const struct binary *binary, struct placed_edges *edges, struct trace_list *out)
{
	struct block_walk walk = { .binary = binary, .out = out };
	struct trace_list by_target = { 0 };

	if (trace_list_normalize(&edges->branches) < 0 || trace_list_normalize(&edges->steps) < 0 ||
	    trace_list_merge(&by_target, &edges->branches) < 0)
		return -ENOMEM;
	vec_sort(&by_target, compare_targets);
	walk.departures = all_of(&edges->branches);
	walk.arrivals = all_of(&by_target);
	walk.steps = all_of(&edges->steps);
	walk_functions(&walk);
	vec_free(&walk.open);
	vec_free(&by_target);
	if (walk.is_out_of_memory)
		return -ENOMEM;
	return walk.balanced_blocks >= MIN_BALANCED_BLOCKS &&
	       walk.balanced_blocks * 100 >= walk.busy_blocks * MIN_BALANCED_PERCENT;
}
