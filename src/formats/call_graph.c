/* call_graph.c - lld's --call-graph-ordering-file: "CALLER CALLEE COUNT", tail calls included. */
#include "binary/names.h"
#include "formats/formats.h"
#include "formats/linker_symbols.h"

static int check_call_graph(struct export_job *job, struct diag *diag)
{
	if (job->kind == TRACE_SAMPLES)
		return diag_fail(diag, -EINVAL,
				 "plain samples do not show calls; symbol-order can use them");
	return 0;
}

/* A step into a function's own cold part is no call. */
static bool leaves_function(const struct profile *profile, const struct edge *edge)
{
	const struct profile_function *from, *to;

	if (edge->from.function == edge->to.function || edge->from.function == PLACE_EXTERNAL ||
	    edge->to.function == PLACE_EXTERNAL)
		return false;
	from = &profile->functions.items[edge->from.function];
	to = &profile->functions.items[edge->to.function];
	return function_whole(from->binary, from->function) !=
	       function_whole(to->binary, to->function);
}

/* Sums the calls in a list whose `from` and `to` are symbols. */
static int list_calls(const struct profile *profile, const struct linker_symbols *symbols,
		      struct trace_list *calls)
{
	vec_foreach (edge, &profile->edges) {
		struct trace call = { .count = edge->count };

		if (!edge->count || !leaves_function(profile, edge))
			continue;
		call.from = symbols->of_function[edge->from.function];
		call.to = symbols->of_function[edge->to.function];
		if (call.from != call.to && call.from != LINKER_NONE && call.to != LINKER_NONE &&
		    vec_push(calls, call) < 0)
			return -ENOMEM;
	}
	return trace_list_normalize(calls);
}

static void write_calls(const struct trace_list *calls, const struct linker_symbol *symbols,
			struct writer *out)
{
	vec_foreach (call, calls)
		writer_printf(out, "%.*s %.*s %" PRIu64 "\n", (int)symbols[call->from].length,
			      symbols[call->from].name, (int)symbols[call->to].length,
			      symbols[call->to].name, call->count);
}

static int write_call_graph(const struct export_job *job, struct writer *out, struct diag *diag)
{
	struct linker_symbols symbols = { 0 };
	struct trace_list calls = { 0 };
	int ret = 0;

	if (linker_symbols_make(&symbols, &job->profile) < 0 ||
	    list_calls(&job->profile, &symbols, &calls) < 0)
		ret = diag_nomem(diag);
	else if (!calls.count)
		ret = diag_fail(
			diag, -ENODATA,
			"call-graph would be empty: no function with a symbol calls another");
	else
		write_calls(&calls, symbols.list.items, out);
	vec_free(&calls);
	linker_symbols_free(&symbols);
	return ret;
}

const struct format format_call_graph = {
	.name = "call-graph",
	.media_type = "text/plain",
	.names_only = true,
	.check = check_call_graph,
	.write = write_call_graph,
};
