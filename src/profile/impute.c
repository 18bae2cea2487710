/* impute.c - a run for the newest branch of each stack, whose end no later branch tells. */
#include "profile/site.h"

/* With nothing else to go by, a run covers its first instruction unless that one leaves. */
static uint64_t shortest_run(struct worker *worker, uint64_t from)
{
	struct site site = { 0 };
	enum insn_kind kind;

	if (!site_move(worker, &site, from))
		return 0;
	kind = site_decode(worker, &site).kind;
	return !insn_is_branch(kind) || kind == INSN_CONDITIONAL;
}

void impute_runs(struct worker *worker, struct trace *traces, size_t count)
{
	__extension__ unsigned __int128 bytes = 0, runs = 0;

	/* The trace without an end is the last of those with its `branch` and `from`. */
	for (struct trace *trace = traces; trace < traces + count; trace++) {
		if (trace > traces &&
		    (trace->branch != trace[-1].branch || trace->from != trace[-1].from))
			bytes = runs = 0;
		if (trace->to == TRACE_NONE && trace->from) {
			trace->to = trace->from + (bytes ? (uint64_t)(bytes / runs)
							 : shortest_run(worker, trace->from));
		} else if (trace->to >= trace->from || trace->to == TRACE_UNKNOWN) {
			bytes += (__typeof__(bytes))(trace->to ? trace->to - trace->from : 0) *
				 trace->count;
			runs += trace->count;
		}
	}
}
