/* branches.c - the branch of each trace: is it a return, can the code take it, and its edge.
 *
 * One impossible edge makes llvm-bolt discard the profile of a whole function, so none is kept.
 */
#include "profile/site.h"

/* What all traces with one `branch` share. */
struct source {
	struct site site;
	struct insn insn; /* zeroed unless one starts at the site */
	struct place place;
	bool is_return;
	bool is_branch; /* there is an edge to write, unless it is a return */
};

/* An indirect branch within a function must reach a block that llvm-bolt expects it to reach. */
static bool reaches_block(struct worker *worker, const struct source *source,
			  const struct site *target)
{
	const struct cfg *cfg = site_cfg(worker, &source->site);
	bool is_jump = source->insn.kind == INSN_INDIRECT_JUMP, is_guessed;
	uint32_t from, to;

	if (!cfg || source->site.offset >= cfg->size)
		return true;
	if (target->offset >= cfg->size)
		return false;
	from = cfg_block_at(cfg, source->site.offset);
	to = cfg_block_at(cfg, target->offset);
	is_guessed = cfg->blocks[from].flags & BLOCK_GUESSES_TABLE;
	/* Only relocations reveal the targets of a table that no jump was matched to. */
	if (is_jump && ((cfg->blocks[from].flags & BLOCK_ENDS_IN_UNKNOWN_JUMP) ||
			(is_guessed && !worker->binary->has_relocations)))
		return true;
	return cfg->blocks[to].start == target->offset &&
	       ((cfg->blocks[to].flags & BLOCK_ENTRY) ||
		(is_jump && (is_guessed || cfg_has_edge(cfg, from, to))));
}

static bool is_possible(struct worker *worker, const struct source *source,
			const struct trace *trace, const struct site *target)
{
	const struct insn *insn = &source->insn;

	if (trace->is_return && !source->is_return)
		return false;
	/* A restarted instruction shows as a branch to itself, which llvm-bolt ignores. */
	if (trace->from == trace->branch && insn->length &&
	    function_holds(source->site.function, trace->from))
		return true;
	if (!insn_is_branch(insn->kind))
		return false;
	/* A sender may have hidden the target, or another binary may hold it. */
	if (source->is_return || !target->function)
		return true;
	/* Some hardware reports branches that were not taken too. */
	if (insn_is_direct(insn->kind))
		return trace->from == insn->target || (insn->kind == INSN_CONDITIONAL &&
						       trace->from == trace->branch + insn->length);
	if (target->offset && !site_starts_instruction(worker, target))
		return false;
	return target->function != source->site.function || reaches_block(worker, source, target);
}

static void find_source(struct worker *worker, struct source *source, const struct trace *traces,
			size_t count)
{
	uint64_t branch = traces->branch;

	source->insn = (struct insn){ 0 };
	source->is_return = branch == TRACE_EXTERNAL_RETURN;
	source->is_branch = branch < TRACE_EXTERNAL_RETURN;
	if (site_move(worker, &source->site, branch)) {
		if (site_starts_instruction(worker, &source->site))
			source->insn = site_decode(worker, &source->site);
		source->is_return = source->insn.kind == INSN_RETURN;
	} else if (source->is_branch) {
		/* With no code to look at, one R record speaks for the address. */
		for (size_t i = 0; i < count; i++)
			source->is_return |= traces[i].is_return;
	}
	source->place = site_place(worker, &source->site, true);
}

static uint8_t judge(struct worker *worker, const struct source *source, const struct trace *trace)
{
	bool is_inside = source->site.function;
	bool is_written = source->is_branch && !source->is_return;
	double count = (double)trace->count;
	struct site target = source->site;

	if (is_written || !is_inside)
		site_move(worker, &target, trace->from);
	worker->fit.total += count;
	worker->fit.branches += is_inside ? count : 0;
	if (!is_inside && !target.function) {
		worker->fit.outside += count;
	} else if (is_inside && !is_possible(worker, source, trace, &target)) {
		worker->fit.impossible_branches += count;
		worker->fit.misfits += count;
		return VERDICT_IMPOSSIBLE;
	} else if (is_written) {
		worker_add_edge(worker,
				&(struct edge){ source->place, site_place(worker, &target, false),
						trace->count, trace->mispreds });
	}
	return source->is_return ? VERDICT_RETURN : 0;
}

void branches_resolve(struct worker *worker, const struct trace *traces, size_t first, size_t end)
{
	struct source source = { 0 };

	while (first < end) {
		size_t next = first + 1;

		while (next < end && traces[next].branch == traces[first].branch)
			next++;
		find_source(worker, &source, &traces[first], next - first);
		for (; first < next; first++)
			worker->verdicts[first] = judge(worker, &source, &traces[first]);
	}
}
