/* branches.c - the branch of each trace: is it a return, can the code take it, and its edge.
 *
 * One impossible edge makes llvm-bolt discard the profile of a whole function, so none is kept.
 */
#include "binary/patch_sites.h"
#include "profile/passes.h"

/* What all traces with one `branch` share. */
struct source {
	struct location location;
	struct insn insn; /* zeroed unless one starts at the location */
	struct place place;
	const struct patch_site *site; /* or NULL */
	bool is_return;
	bool is_branch;	      /* there is an edge to write, unless it is a return */
	bool enters_at_start; /* its edge into another function is written with the offset 0 */
};

/* An indirect branch within a function must reach a block that llvm-bolt expects it to reach. */
static bool reaches_block(struct resolve_task *task, const struct source *source,
			  const struct location *target)
{
	const struct cfg *cfg = location_cfg(task, &source->location);
	bool is_jump = source->insn.kind == INSN_INDIRECT_JUMP, is_guessed;
	uint32_t from, to;

	if (!cfg || source->location.offset >= cfg->size)
		return true;
	if (target->offset >= cfg->size)
		return false;
	from = cfg_block_at(cfg, source->location.offset);
	to = cfg_block_at(cfg, target->offset);
	is_guessed = cfg->blocks[from].flags & BLOCK_GUESSES_TABLE;
	/* Only relocations reveal the targets of a table that no jump was matched to. */
	if (is_jump && ((cfg->blocks[from].flags & BLOCK_ENDS_IN_UNKNOWN_JUMP) ||
			(is_guessed && !task->binary->has_relocations)))
		return true;
	return cfg->blocks[to].start == target->offset &&
	       ((cfg->blocks[to].flags & BLOCK_ENTRY) ||
		(is_jump && (is_guessed || cfg_has_edge(cfg, from, to))));
}

static bool is_possible(struct resolve_task *task, const struct source *source,
			const struct trace *trace, const struct location *target)
{
	const struct insn *insn = &source->insn;

	if (trace->is_return && !source->is_return)
		return false;
	/* A restarted instruction shows as a branch to itself, which llvm-bolt ignores. */
	if (trace->from == trace->branch && insn->length &&
	    function_holds(source->location.function, trace->from))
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
	if (target->offset && !location_starts_instruction(task, target))
		return false;
	return target->function != source->location.function || reaches_block(task, source, target);
}

/* A kernel's patched call still calls, if not what the file says. */
static bool is_redirected_call(const struct source *source, const struct location *target)
{
	return source->site && insn_is_branch(source->insn.kind) && target->function &&
	       !target->offset;
}

/* The mark that fdata/retrace.h describes. It sorts before the traces to the true target. */
static bool marks_entry_jump(struct resolve_task *task, const struct source *source,
			     const struct trace *trace)
{
	struct location target = { 0 };

	if (trace->count || !insn_is_direct(source->insn.kind) ||
	    trace->from >= source->insn.target)
		return false;
	return location_move(task, &target, trace->from) && !target.offset &&
	       target.function != source->location.function &&
	       function_holds(target.function, source->insn.target);
}

static void find_source(struct resolve_task *task, struct source *source,
			const struct trace *traces, size_t count)
{
	uint64_t branch = traces->branch;

	source->insn = (struct insn){ 0 };
	source->site = patch_site_at(task->binary, branch);
	source->is_return = branch == TRACE_EXTERNAL_RETURN;
	source->is_branch = branch < TRACE_EXTERNAL_RETURN;
	if (location_move(task, &source->location, branch)) {
		if (location_starts_instruction(task, &source->location))
			source->insn = location_decode(task, &source->location);
		if (source->site && source->site->kind == PATCH_STATIC_KEY && source->insn.length)
			source->insn = (struct insn){ source->site->target, source->insn.length,
						      INSN_CONDITIONAL };
		source->is_return = source->insn.kind == INSN_RETURN;
	} else if (source->is_branch) {
		/* With no code to look at, one R record speaks for the address. */
		for (size_t i = 0; i < count; i++)
			source->is_return |= traces[i].is_return;
	}
	source->place = location_place(task, &source->location, true);
	source->enters_at_start = marks_entry_jump(task, source, traces);
}

static uint8_t count_impossible(struct resolve_task *task, double count)
{
	task->fit.impossible_branches += count;
	task->fit.misfits += count;
	return VERDICT_IMPOSSIBLE;
}

static uint8_t judge(struct resolve_task *task, const struct source *source,
		     const struct trace *trace)
{
	bool is_inside = source->location.function;
	bool is_return = source->is_return || (source->site && source->site->kind == PATCH_RETURN &&
					       trace->from != source->insn.target);
	bool is_written = source->is_branch && !is_return;
	double count = (double)trace->count;
	struct location target = source->location;

	if (is_written || !is_inside)
		location_move(task, &target, trace->from);
	task->fit.total += count;
	if (trace->branch == TRACE_MISFIT) {
		task->fit.branches += count;
		return count_impossible(task, count);
	}
	task->fit.branches += is_inside ? count : 0;
	if (!is_inside && !target.function) {
		task->fit.outside += count;
		task->fit.strays += trace_is_address(trace->from) ? count : 0;
	} else if (is_inside && !is_possible(task, source, trace, &target) &&
		   !is_redirected_call(source, &target)) {
		/* These happened, but the file has no such edge. */
		if (source->site || binary_is_entry_code(task->binary, trace->from))
			return is_return ? VERDICT_RETURN : 0;
		return count_impossible(task, count);
	} else if (is_written) {
		struct place to;

		if (source->enters_at_start && trace->from == source->insn.target)
			target.offset = 0;
		to = location_place(task, &target, false);
		if (to.function == source->place.function)
			to.offset = location_mend_target(task, &source->location,
							 source->location.offset, to.offset);
		task_add_edge(task,
			      &(struct edge){ source->place, to, trace->count, trace->mispreds });
	}
	return is_return ? VERDICT_RETURN : 0;
}

void branches_resolve(struct resolve_task *task, const struct trace *traces, size_t first,
		      size_t end)
{
	struct source source = { 0 };

	while (first < end) {
		size_t next = first + 1;

		while (next < end && traces[next].branch == traces[first].branch)
			next++;
		find_source(task, &source, &traces[first], next - first);
		for (; first < next; first++)
			task->verdicts[first] = judge(task, &source, &traces[first]);
	}
}

/* With nothing else to go by, a run covers its first instruction unless that one leaves. */
static uint64_t shortest_run(struct resolve_task *task, uint64_t from)
{
	struct location location = { 0 };
	enum insn_kind kind;

	if (!location_move(task, &location, from))
		return 0;
	kind = location_decode(task, &location).kind;
	return !insn_is_branch(kind) || kind == INSN_CONDITIONAL;
}

void branches_impute(struct resolve_task *task, struct trace *traces, size_t count)
{
	__extension__ unsigned __int128 bytes = 0, runs = 0;

	/* The trace without an end is the last of those with its `branch` and `from`. */
	for (struct trace *trace = traces; trace < traces + count; trace++) {
		if (trace > traces &&
		    (trace->branch != trace[-1].branch || trace->from != trace[-1].from))
			bytes = runs = 0;
		if (trace->to == TRACE_NONE && trace->from) {
			trace->to = trace->from + (bytes ? (uint64_t)(bytes / runs)
							 : shortest_run(task, trace->from));
		} else if (trace->to >= trace->from || trace->to == TRACE_UNKNOWN) {
			bytes += (__typeof__(bytes))(trace->to ? trace->to - trace->from : 0) *
				 trace->count;
			runs += trace->count;
		}
	}
}
