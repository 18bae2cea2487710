/* runs.c - the straight run of each trace, as steps from one block to the next. */
#include "binary/patch_sites.h"
#include "profile/passes.h"

/* A longer run that leaves its function is a fault of the hardware's. */
#define MAX_RUN_BYTES ((uint64_t)64 << 10)

/* The sum of some runs' counts, shifted over their number: a step with a count of 0 is written. */
__extension__ typedef unsigned __int128 step_sum;
#define RUN_COUNT_BITS 32

/* The counts of one function, summed before they become edges. Under BAT, its entries stand
 * in for blocks. Runs come by rising start, and none costs more for being long. */
struct steps {
	struct location location;
	const struct cfg *cfg;
	uint32_t block; /* where the latest run started; under BAT, the first entry of a block */
	uint32_t reach; /* the steps into the blocks between that start and this one are possible */
	VEC(step_sum) changes; /* for each block and one more: how the step into it differs from the
			       last */
};

/* Takes the steps into the blocks from @first up to @end. */
static void add_steps(struct steps *steps, uint32_t first, uint32_t end, uint64_t count)
{
	step_sum run = (step_sum)count << RUN_COUNT_BITS | 1;

	steps->changes.items[first] += run;
	steps->changes.items[end] -= run;
}

static void flush_steps(struct resolve_task *task, struct steps *steps)
{
	const struct location *location = &steps->location;
	struct edge edge = { 0 };
	step_sum step = 0;

	for (uint32_t i = 0; i + 1 < steps->changes.count; i++) {
		const struct bat_entry *entry =
			location->map ? &bat_entries(task->bat, location->map)[i] : NULL;

		step += steps->changes.items[i];
		if (entry && entry->is_branch)
			continue;
		edge.from.function = edge.to.function = location_owner(task, location);
		edge.to.offset = entry ? entry->input_offset : steps->cfg->blocks[i].start;
		if (step && entry)
			edge.to.offset = location_mend_target(
				task, location, entry->output_offset - 1, edge.to.offset);
		edge.count = (uint64_t)MIN(step >> RUN_COUNT_BITS, COUNT_MAX);
		if (step && (entry || steps->cfg->blocks[i - 1].flags & BLOCK_FALLS_THROUGH))
			task_add_edge(task, &edge);
		/* BAT does not know a block's last instruction, so a step starts at its first. */
		edge.from.offset = entry ? entry->input_offset : steps->cfg->blocks[i].last;
	}
	steps->changes.count = 0;
}

static bool is_profiled(const struct run_order *order, const struct function *function)
{
	uint64_t last = function->address + function->max_size - 1;
	size_t branches = count_up_to(order->traces, order->count, branch, last);
	size_t targets = count_up_to(order->by_from, order->count, key, last);

	return (branches && order->traces[branches - 1].branch >= function->address) ||
	       (targets && order->by_from[targets - 1].key >= function->address);
}

/* On some architectures both perf2bolt and llvm-bolt pass over a fragment whose parent has no
 * profile. */
static bool is_passed_over(const struct binary *binary, const struct run_order *order,
			   const struct function *function)
{
	return binary->image->arch->skips_orphan_fragments && function->parent != FUNCTION_NONE &&
	       !is_profiled(order, &binary->functions.items[function->parent]);
}

static bool start_steps(struct resolve_task *task, struct steps *steps,
			const struct run_order *order, const struct location *location)
{
	size_t count;

	flush_steps(task, steps);
	steps->location = *location;
	steps->block = steps->reach = 0;
	steps->cfg = is_passed_over(task->binary, order, location->function)
			     ? NULL
			     : location_cfg(task, location);
	count = location->map ? location->map->entry_count
		: steps->cfg  ? steps->cfg->block_count
			      : 0;
	while (location->map && steps->block < count &&
	       bat_entries(task->bat, location->map)[steps->block].is_branch)
		steps->block++;
	if (vec_reserve(&steps->changes, count + 1) < 0)
		return false;
	steps->changes.count = count + 1;
	memset(steps->changes.items, 0, steps->changes.count * sizeof(step_sum));
	return true;
}

/* A run that comes back from a call has also left the block of that call. */
static bool continues_call(const struct steps *steps, const struct trace *trace, bool is_return,
			   uint32_t first)
{
	const uint8_t call_and_step = BLOCK_ENDS_IN_CALL | BLOCK_FALLS_THROUGH;
	const struct function *function = steps->location.function;
	const struct block *block = &steps->cfg->blocks[first];

	if (!first || trace->from != function->address + block->start ||
	    trace->branch == TRACE_NONE || function_holds(function, trace->branch))
		return false;
	return (block[-1].flags & call_and_step) == call_and_step &&
	       (is_return || !(block->flags & (BLOCK_ENTRY | BLOCK_LANDING_PAD)));
}

/* A jump that a kernel has patched away lets a run pass, though that step gets no edge. */
static bool can_run_past(const struct binary *binary, uint64_t function, const struct block *block)
{
	const struct patch_site *site;

	if (block->flags & BLOCK_FALLS_THROUGH)
		return true;
	site = patch_site_at(binary, function + block->last);
	return site && site->kind != PATCH_RETURN;
}

static bool step_through_blocks(const struct binary *binary, struct steps *steps,
				const struct trace *trace, bool is_return)
{
	const struct cfg *cfg = steps->cfg;
	uint64_t address = steps->location.function->address, to = trace->to - address;
	const struct block *blocks = cfg->blocks;
	uint32_t next, end;

	while (steps->block + 1 < cfg->block_count &&
	       blocks[steps->block + 1].start <= trace->from - address)
		steps->block++;
	next = steps->block + 1;
	steps->reach = MAX(steps->reach, next);
	for (; steps->reach < cfg->block_count && blocks[steps->reach].start <= to; steps->reach++)
		if (!can_run_past(binary, address, &blocks[steps->reach - 1]))
			return false;
	end = next + (uint32_t)count_up_to(blocks + next, steps->reach - next, start, to);
	add_steps(steps, next - continues_call(steps, trace, is_return, steps->block), end,
		  trace->count);
	return true;
}

/* Judges a stretch of code by its first instructions, where there are no blocks to judge it by. */
static bool runs_straight(const struct binary *binary, const struct function *function,
			  uint64_t offset, uint64_t bytes)
{
	for (uint64_t at = 0; at < MIN(bytes, MAX_DECODED_BYTES);) {
		struct insn insn = function_decode(binary, function, offset + at);

		if (!insn.length || patch_site_at(binary, function->address + offset + at))
			return true;
		at += insn.length;
		if (insn_is_barrier(insn.kind) && at <= bytes)
			return false;
	}
	return true;
}

/* A return counts from the last byte of its call: that is all of call continuation here. */
static bool step_through_entries(const struct resolve_task *task, struct steps *steps,
				 const struct trace *trace, bool is_return)
{
	const struct bat_map *map = steps->location.map;
	const struct bat_entry *entries = bat_entries(task->bat, map);
	uint32_t start = (uint32_t)(trace->from - map->address), from = start - is_return;
	uint32_t to = (uint32_t)(trace->to - map->address), next, end;

	if (from >= to)
		return true;
	next = bat_entries_up_to(task->bat, map, from);
	steps->reach = MAX(steps->reach, next);
	/* What leaves a block lies after its last entry, so only that stretch is decoded. */
	for (; steps->reach < map->entry_count && entries[steps->reach].output_offset <= to;
	     steps->reach++) {
		const struct bat_entry *entry = &entries[steps->reach];
		uint32_t at = steps->reach > next ? entry[-1].output_offset : start;

		if (!entry->is_branch && !runs_straight(task->binary, steps->location.function, at,
							entry->output_offset - at))
			return false;
	}
	end = next + (uint32_t)count_up_to(entries + next, steps->reach - next, output_offset, to);
	if (next > steps->block)
		add_steps(steps, next, end, trace->count);
	return true;
}

/* Returns the figure of the fit that an invalid run belongs to, or NULL for a valid one. */
static double *follow_run(struct resolve_task *task, struct steps *steps, const struct trace *trace,
			  bool is_return)
{
	const struct function *function = steps->location.function;
	struct fit *fit = &task->fit;
	const struct image *image = task->binary->image;
	struct location end = steps->location;

	if (!location_move(task, &end, trace->to))
		return &fit->outside_runs;
	if (trace->to < trace->from)
		return &fit->reversed_runs;
	if (end.function == function)
		task_add_executed(task, &end,
				  (double)(trace->to - trace->from) * (double)trace->count);
	else if (trace->to - trace->from > MAX_RUN_BYTES)
		return &fit->overlong_runs;
	if (end.function == function && steps->location.map)
		return step_through_entries(task, steps, trace, is_return) ? NULL
									   : &fit->impossible_runs;
	if (steps->cfg && function_holds(function, trace->to))
		return step_through_blocks(task->binary, steps, trace, is_return)
			       ? NULL
			       : &fit->impossible_runs;
	if (image_section_at(image, trace->from) != image_section_at(image, trace->to) ||
	    !runs_straight(task->binary, function, trace->from - function->address,
			   trace->to - trace->from))
		return &fit->impossible_runs;
	return function_is_plt(function) ? NULL : &fit->unanalysed_runs;
}

void runs_resolve(struct resolve_task *task, const struct run_order *order, size_t first,
		  size_t end)
{
	struct fit *fit = &task->fit;
	struct steps steps = { 0 };
	struct location start = { 0 };

	for (size_t i = first; i < end && !task->is_out_of_memory; i++) {
		const struct trace *trace = &order->traces[order->by_from[i].value];
		uint8_t *verdict = &task->verdicts[order->by_from[i].value];
		double *invalid = &fit->outside_runs;

		__builtin_prefetch(&order->traces[order->by_from[MIN(i + 8, end - 1)].value]);
		if (trace->to == TRACE_NONE || (*verdict & VERDICT_IMPOSSIBLE))
			continue;
		if (location_move(task, &start, trace->from)) {
			if (start.function != steps.location.function)
				task->is_out_of_memory |= !start_steps(task, &steps, order, &start);
			if (!task->is_out_of_memory)
				invalid =
					follow_run(task, &steps, trace, *verdict & VERDICT_RETURN);
		}
		fit->runs += (double)trace->count;
		if (invalid)
			*invalid += (double)trace->count;
		if (invalid && invalid != &fit->outside_runs && invalid != &fit->unanalysed_runs)
			*verdict |= VERDICT_BAD_RUN;
	}
	fit->misfits += fit->impossible_runs;
	flush_steps(task, &steps);
	vec_free(&steps.changes);
}
