/* runs.c - the straight run of each trace, as steps from one block to the next. */
#include "profile/site.h"

/* A longer run that leaves its function is a fault of the hardware's. */
#define MAX_RUN_BYTES ((uint64_t)64 << 10)

/* The sum of some runs' counts, shifted over their number: a step with a count of 0 is written. */
__extension__ typedef unsigned __int128 tally;
#define TALLY_RUN_BITS 32

/* The counts of one function, summed before they become edges. A rung is a block or, under BAT,
 * an entry. Runs come by rising start, and none costs more for being long. */
struct ladder {
	struct site site;
	const struct cfg *cfg;
	uint32_t block; /* where the latest run started; under BAT, the first entry of a block */
	uint32_t reach; /* the steps into the rungs between that start and this one are possible */
	VEC(tally) changes; /* for each rung and one more: how the step into it differs from the
			       last */
};

/* Takes the steps into the rungs from @first up to @end. */
static void add_steps(struct ladder *ladder, uint32_t first, uint32_t end, uint64_t count)
{
	tally run = (tally)count << TALLY_RUN_BITS | 1;

	ladder->changes.items[first] += run;
	ladder->changes.items[end] -= run;
}

static void flush_ladder(struct worker *worker, struct ladder *ladder)
{
	const struct site *site = &ladder->site;
	struct edge edge = { 0 };
	tally step = 0;

	for (uint32_t i = 0; i + 1 < ladder->changes.count; i++) {
		const struct bat_entry *entry =
			site->map ? &bat_entries(worker->bat, site->map)[i] : NULL;

		step += ladder->changes.items[i];
		if (entry && entry->is_branch)
			continue;
		edge.from.function = edge.to.function = site_owner(worker, site);
		edge.to.offset = entry ? entry->input_offset : ladder->cfg->blocks[i].start;
		edge.count = (uint64_t)MIN(step >> TALLY_RUN_BITS, COUNT_MAX);
		if (step)
			worker_add_edge(worker, &edge);
		/* BAT does not know a block's last instruction, so a step starts at its first. */
		edge.from.offset = entry ? entry->input_offset : ladder->cfg->blocks[i].last;
	}
	ladder->changes.count = 0;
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

static bool start_ladder(struct worker *worker, struct ladder *ladder,
			 const struct run_order *order, const struct site *site)
{
	size_t count;

	flush_ladder(worker, ladder);
	ladder->site = *site;
	ladder->block = ladder->reach = 0;
	ladder->cfg = is_passed_over(worker->binary, order, site->function)
			      ? NULL
			      : site_cfg(worker, site);
	count = site->map ? site->map->entry_count : ladder->cfg ? ladder->cfg->block_count : 0;
	while (site->map && ladder->block < count &&
	       bat_entries(worker->bat, site->map)[ladder->block].is_branch)
		ladder->block++;
	if (vec_reserve(&ladder->changes, count + 1) < 0)
		return false;
	ladder->changes.count = count + 1;
	memset(ladder->changes.items, 0, ladder->changes.count * sizeof(tally));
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
	uint64_t address = ladder->site.function->address, to = trace->to - address;
	const struct block *blocks = cfg->blocks;
	uint32_t next, end;

	while (ladder->block + 1 < cfg->block_count &&
	       blocks[ladder->block + 1].start <= trace->from - address)
		ladder->block++;
	next = ladder->block + 1;
	ladder->reach = MAX(ladder->reach, next);
	for (; ladder->reach < cfg->block_count && blocks[ladder->reach].start <= to;
	     ladder->reach++)
		if (!(blocks[ladder->reach - 1].flags & BLOCK_FALLS_THROUGH))
			return false;
	end = next + (uint32_t)count_up_to(blocks + next, ladder->reach - next, start, to);
	add_steps(ladder, next - continues_call(ladder, trace, is_return, ladder->block), end,
		  trace->count);
	return true;
}

/* Judges a stretch of code by its first instructions, where there are no blocks to judge it by. */
static bool runs_straight(const struct binary *binary, const uint8_t *code, uint64_t bytes)
{
	for (uint64_t at = 0; at < MIN(bytes, SITE_MAX_DECODED_BYTES);) {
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
	uint32_t to = (uint32_t)(trace->to - map->address), next, end;

	if (from >= to)
		return true;
	next = bat_entries_up_to(worker->bat, map, from);
	ladder->reach = MAX(ladder->reach, next);
	/* What leaves a block lies after its last entry, so only that stretch is decoded. */
	for (; ladder->reach < map->entry_count && entries[ladder->reach].output_offset <= to;
	     ladder->reach++) {
		const struct bat_entry *entry = &entries[ladder->reach];
		uint32_t at = ladder->reach > next ? entry[-1].output_offset : start;

		if (!entry->is_branch &&
		    !runs_straight(worker->binary, ladder->site.function->code + at,
				   entry->output_offset - at))
			return false;
	}
	end = next + (uint32_t)count_up_to(entries + next, ladder->reach - next, output_offset, to);
	if (next > ladder->block)
		add_steps(ladder, next, end, trace->count);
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
	vec_free(&ladder.changes);
}
