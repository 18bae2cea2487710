/* code.c - puts the counts of a function's traces on its instructions. */
#include "views/code.h"

#include <stdio.h>

#include "base/sort.h"
#include "profile/resolve.h"
#include "views/figure.h"

static const struct code_part *part_at(const struct code *code, uint64_t address)
{
	vec_foreach (part, &code->parts)
		if (function_holds(part->function, address))
			return part;
	return NULL;
}

static struct code_line *line_in(const struct code *code, const struct code_part *part,
				 uint64_t address)
{
	struct code_line *lines = code->lines.items + part->first_line;

	return &lines[count_up_to(lines, part->line_count, address, address) - 1];
}

struct code_line *code_line_at(const struct code *code, uint64_t address)
{
	const struct code_part *part = part_at(code, address);

	return part ? line_in(code, part, address) : NULL;
}

static int select_traces(const struct code *code, const struct trace_list *all,
			 struct trace_list *own)
{
	vec_foreach (trace, all)
		if ((part_at(code, trace->from) || part_at(code, trace->branch)) &&
		    vec_push(own, *trace) < 0)
			return -ENOMEM;
	return 0;
}

static int add_target(struct code *code, struct code_line *line, const struct trace *trace)
{
	struct code_target *target;

	if (vec_reserve(&code->targets, 1) < 0)
		return -ENOMEM;
	target = code->targets.items + code->targets.count;
	if (line->target_count && target[-1].address == trace->from) {
		target[-1].count = count_add(target[-1].count, trace->count);
		return 0;
	}
	if (!line->target_count++)
		line->first_target = code->targets.count;
	*target = (struct code_target){ trace->from, trace->count };
	code->targets.count++;
	return 0;
}

/* Traces come in order, so those of one branch and target are neighbours. */
static int count_branch(struct code *code, const struct trace *trace)
{
	struct code_line *line = code_line_at(code, trace->branch);
	uint64_t *outcome;

	if (!line || !trace->count)
		return 0;
	/* Some hardware reports branches that were not taken too. */
	outcome = line->insn.kind == INSN_CONDITIONAL && trace->from != line->insn.target &&
				  trace->from == line->address + line->insn.length
			  ? &line->not_taken
			  : &line->taken;
	*outcome = count_add(*outcome, trace->count);
	line->mispredicts = count_add(line->mispredicts, trace->mispreds);
	if (line->insn.kind != INSN_INDIRECT_CALL && line->insn.kind != INSN_INDIRECT_JUMP)
		return 0;
	return add_target(code, line, trace);
}

/* What the runs that begin and end at one line add up to. */
struct ends {
	unsigned __int128 begun, ended;
};

static void count_run(const struct code *code, const struct trace *trace, struct ends *ends)
{
	const struct code_part *part = part_at(code, trace->from);
	uint64_t to = code->kind == TRACE_SAMPLES ? trace->from : trace->to;

	if (!part || to < trace->from || part_at(code, to) != part)
		return;
	ends[line_in(code, part, trace->from) - code->lines.items].begun += trace->count;
	ends[line_in(code, part, to) - code->lines.items].ended += trace->count;
}

static int compare_commonest_first(const void *left, const void *right)
{
	const struct code_target *a = left, *b = right;

	return a->count != b->count ? COMPARE(b->count, a->count) : COMPARE(a->address, b->address);
}

static void sum_runs(struct code *code, const struct ends *ends)
{
	unsigned __int128 running = 0;

	vec_foreach (line, &code->lines) {
		running += ends->begun;
		line->count = (uint64_t)MIN(running, COUNT_MAX);
		running -= ends++->ended;
		if (line->insn.kind == INSN_CONDITIONAL)
			line->not_taken =
				count_add(line->not_taken, (uint64_t)MIN(running, COUNT_MAX));
		code->hottest = MAX(code->hottest, line->count);
		if (line->target_count)
			qsort(code->targets.items + line->first_target, line->target_count,
			      sizeof(struct code_target), compare_commonest_first);
	}
}

/* Only the verdicts are used, which are the same as an export's. */
static int count_traces(struct code *code, const struct trace_list *traces)
{
	struct resolve_request request = {
		.binary = code->binary,
		.kind = code->kind,
		.traces = traces,
		.verdicts = calloc(traces->count + 1, 1),
	};
	struct ends *ends = calloc(code->lines.count + 1, sizeof(*ends));
	struct profile profile = { 0 };
	int ret = request.verdicts && ends ? resolve(&request, &profile, &code->fit) : -ENOMEM;

	for (size_t i = 0; ret == 0 && i < traces->count; i++) {
		if (!(request.verdicts[i] & (VERDICT_IMPOSSIBLE | VERDICT_BAD_RUN)))
			count_run(code, &traces->items[i], ends);
		if (!(request.verdicts[i] & VERDICT_IMPOSSIBLE) && code->kind == TRACE_BRANCHES)
			ret = count_branch(code, &traces->items[i]);
	}
	if (ret == 0)
		sum_runs(code, ends);
	profile_free(&profile);
	free(ends);
	free(request.verdicts);
	return ret;
}

int code_make(struct code *code, const struct export_request *request,
	      const struct function *function, struct diag *diag)
{
	const struct trace_list *all;
	struct trace_list own = { 0 };
	int ret = view_choose_traces(request, &all, &code->kind, diag);

	code->binary = request->sources->binary;
	if (ret == 0 &&
	    (code_disassemble(code, function) < 0 || select_traces(code, all, &own) < 0 ||
	     count_traces(code, &own) < 0 || code_add_notes(code) < 0))
		ret = diag_nomem(diag);
	vec_free(&own);
	return ret;
}

int code_make_named(struct code *code, const struct export_request *request, const char *name,
		    struct diag *diag)
{
	const struct function *function;
	int ret = function_find(request->sources->binary, name, &function, diag);

	return ret < 0 ? ret : code_make(code, request, function, diag);
}

void code_free(struct code *code)
{
	vec_free(&code->parts);
	vec_free(&code->lines);
	vec_free(&code->targets);
	arena_free(&code->strings);
}

struct code_summary code_summarize(const struct code *code)
{
	struct code_summary summary;
	size_t bytes = 0, lines_run = 0, length;

	vec_foreach (line, &code->lines) {
		bytes += line->insn.length;
		lines_run += line->count > 0;
	}
	length = (size_t)snprintf(
		summary.text, sizeof(summary.text), "%zu bytes; %zu of %zu instructions %s", bytes,
		lines_run, code->lines.count, code->kind == TRACE_SAMPLES ? "have samples" : "ran");
	if (code->fit.misfits > 0)
		snprintf(summary.text + length, sizeof(summary.text) - length,
			 "; %s of its counts do not fit this code",
			 figure_share(fit_misfit_percent(&code->fit), 100).text);
	return summary;
}
