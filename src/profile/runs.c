/* runs.c - the straight run of each trace, as steps from one block to the next. */
#include "profile/site.h"

/* A longer run that leaves its function is a fault of the hardware's. */
#define MAX_RUN_BYTES ((uint64_t)64 << 10)

/* The counts of one function, summed before they become edges. */
struct ladder {
	struct site site;
	const struct cfg *cfg;
	uint32_t block; /* where the latest run started; no later one starts before it */
	/* For each block, or each BAT entry of a block: the count of the step into it. A step with
	 * a count of 0 is written too, so this is one more than the count, or 0 if none was taken.
	 */
	VEC(uint64_t) steps;
};

static void add_step(struct ladder *ladder, uint32_t into, uint64_t count)
{
	uint64_t *step = &ladder->steps.items[into];

	*step = count_add(*step - (*step > 0), count) + 1;
}

static void flush_ladder(struct worker *worker, struct ladder *ladder)
{
	const struct site *site = &ladder->site;
	uint32_t from = 0;

	for (uint32_t i = 0; i < ladder->steps.count; i++) {
		const struct bat_entry *entry =
			site->map ? &bat_entries(worker->bat, site->map)[i] : NULL;
		uint32_t to = entry ? entry->input_offset : ladder->cfg->blocks[i].start;
		uint32_t owner = site_owner(worker, site);

		if (ladder->steps.items[i])
			worker_add_edge(worker, &(struct edge){ { owner, from },
								{ owner, to },
								ladder->steps.items[i] - 1,
								0 });
		/* BAT does not know a block's last instruction, so there a step starts at its
		 * first. */
		if (!entry || !entry->is_branch)
			from = entry ? to : ladder->cfg->blocks[i].last;
	}
	ladder->steps.count = 0;
}

static bool is_profiled(const struct run_order *order, const struct function *function)
{
	uint64_t last = function->address + function->max_size - 1;
	size_t branches = count_up_to(order->traces, order->count, branch, last);
	size_t targets = count_up_to(order->by_from, order->count, key, last);

	return (branches && order->traces[branches - 1].branch >= function->address) ||
	       (targets && order->by_from[targets - 1].key >= function->address);
}

/* On x86-64 both perf2bolt and llvm-bolt pass over a fragment whose parent has no profile. */
static bool is_passed_over(const struct binary *binary, const struct run_order *order,
			   const struct function *function)
{
	return binary->image->arch == ARCH_X86_64 && function->parent != FUNCTION_NONE &&
	       !is_profiled(order, &binary->functions.items[function->parent]);
}

static bool start_ladder(struct worker *worker, struct ladder *ladder,
			 const struct run_order *order, const struct site *site)
{
	size_t count;

	flush_ladder(worker, ladder);
	ladder->site = *site;
	ladder->block = 0;
	ladder->cfg = is_passed_over(worker->binary, order, site->function)
			      ? NULL
			      : site_cfg(worker, site);
	count = site->map ? site->map->entry_count : ladder->cfg ? ladder->cfg->block_count : 0;
	if (vec_reserve(&ladder->steps, count + 1) < 0)
		return false;
	memset(ladder->steps.items, 0, count * sizeof(uint64_t));
	ladder->steps.count = count;
	return true;
}

/* A run that comes back from a call has also left the block of that call. */
static bool continues_call(const struct ladder *ladder, const struct trace *trace, bool is_return,
			   uint32_t first)
{
	const uint8_t call_and_step = BLOCK_ENDS_IN_CALL | BLOCK_FALLS_THROUGH;
	const struct function *function = ladder->site.function;
	const struct block *block = &ladder->cfg->blocks[first];

	if (!first || trace->from != function->address + block->start ||
	    trace->branch == TRACE_NONE || function_holds(function, trace->branch))
		return false;
	return (block[-1].flags & call_and_step) == call_and_step &&
	       (is_return || !(block->flags & (BLOCK_ENTRY | BLOCK_LANDING_PAD)));
}

static bool climb_blocks(struct ladder *ladder, const struct trace *trace, bool is_return)
{
	const struct cfg *cfg = ladder->cfg;
	uint64_t address = ladder->site.function->address;
	uint32_t first, last;

	while (ladder->block + 1 < cfg->block_count &&
	       cfg->blocks[ladder->block + 1].start <= trace->from - address)
		ladder->block++;
	first = last = ladder->block;
	for (; last + 1 < cfg->block_count && cfg->blocks[last + 1].start <= trace->to - address;
	     last++)
		if (!(cfg->blocks[last].flags & BLOCK_FALLS_THROUGH))
			return false;
	first -= continues_call(ladder, trace, is_return, first);
	while (first < last)
		add_step(ladder, ++first, trace->count);
	return true;
}

/* Judges a stretch of code by its instructions alone, where there are no blocks to judge it by. */
static bool runs_straight(const struct binary *binary, const uint8_t *code, uint64_t bytes)
{
	for (uint64_t at = 0; at < bytes;) {
		struct insn insn = insn_decode(binary->image->arch, code + at, 0);

		if (!insn.length)
			return true;
		at += insn.length;
		if (insn_is_barrier(insn.kind) && at <= bytes)
			return false;
	}
	return true;
}

/* A return counts from the last byte of its call: that is all of call continuation here. */
static bool climb_entries(const struct worker *worker, struct ladder *ladder,
			  const struct trace *trace, bool is_return)
{
	const struct bat_map *map = ladder->site.map;
	const struct bat_entry *entries = bat_entries(worker->bat, map);
	uint32_t start = (uint32_t)(trace->from - map->address), from = start - is_return;
	uint32_t to = (uint32_t)(trace->to - map->address), first, end;

	if (from >= to)
		return true;
	end = first = bat_entries_up_to(worker->bat, map, from);
	while (first && entries[first - 1].is_branch)
		first--;
	/* What leaves a block lies after its last entry. Each new step is checked, and only that.
	 */
	for (; end < map->entry_count && entries[end].output_offset <= to; end++) {
		if (!entries[end].is_branch && !ladder->steps.items[end] &&
		    !runs_straight(worker->binary, ladder->site.function->code + start,
				   entries[end].output_offset - start))
			return false;
		start = entries[end].output_offset;
	}
	if (!first || entries[first - 1].output_offset >= entries[end - 1].output_offset)
		return true;
	for (; first < end; first++)
		if (!entries[first].is_branch)
			add_step(ladder, first, trace->count);
	return true;
}

/* Returns the figure of the fit that an invalid run belongs to, or NULL for a valid one. */
static double *follow_run(struct worker *worker, struct ladder *ladder, const struct trace *trace,
			  bool is_return)
{
	const struct function *function = ladder->site.function;
	struct fit *fit = &worker->fit;
	const struct image *image = worker->binary->image;
	struct site end = ladder->site;

	if (!site_move(worker, &end, trace->to))
		return &fit->outside_runs;
	if (trace->to < trace->from)
		return &fit->reversed_runs;
	if (end.function == function)
		worker_add_executed(worker, &end,
				    (double)(trace->to - trace->from) * (double)trace->count);
	else if (trace->to - trace->from > MAX_RUN_BYTES)
		return &fit->overlong_runs;
	if (end.function == function && ladder->site.map)
		return climb_entries(worker, ladder, trace, is_return) ? NULL
								       : &fit->impossible_runs;
	if (ladder->cfg && function_holds(function, trace->to))
		return climb_blocks(ladder, trace, is_return) ? NULL : &fit->impossible_runs;
	if (image_section_at(image, trace->from) != image_section_at(image, trace->to) ||
	    !runs_straight(worker->binary, function->code + (trace->from - function->address),
			   trace->to - trace->from))
		return &fit->impossible_runs;
	return function_is_plt(function) ? NULL : &fit->unanalysed_runs;
}

void runs_resolve(struct worker *worker, const struct run_order *order, size_t first, size_t end)
{
	struct fit *fit = &worker->fit;
	struct ladder ladder = { 0 };
	struct site start = { 0 };

	for (size_t i = first; i < end && !worker->is_out_of_memory; i++) {
		const struct trace *trace = &order->traces[order->by_from[i].value];
		uint8_t *verdict = &worker->verdicts[order->by_from[i].value];
		double *invalid = &fit->outside_runs;

		__builtin_prefetch(&order->traces[order->by_from[MIN(i + 8, end - 1)].value]);
		if (trace->to == TRACE_NONE || (*verdict & VERDICT_IMPOSSIBLE))
			continue;
		if (site_move(worker, &start, trace->from)) {
			if (start.function != ladder.site.function)
				worker->is_out_of_memory |=
					!start_ladder(worker, &ladder, order, &start);
			if (!worker->is_out_of_memory)
				invalid = follow_run(worker, &ladder, trace,
						     *verdict & VERDICT_RETURN);
		}
		fit->runs += (double)trace->count;
		if (invalid)
			*invalid += (double)trace->count;
		if (invalid && invalid != &fit->outside_runs && invalid != &fit->unanalysed_runs)
			*verdict |= VERDICT_BAD_RUN;
	}
	fit->misfits += fit->impossible_runs;
	flush_ladder(worker, &ladder);
	vec_free(&ladder.steps);
}
