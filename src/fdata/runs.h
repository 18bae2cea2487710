/* runs.h - makes traces of the branches and steps of a binary. retrace.h has the method. */
#pragma once

#include "binary/binary.h"
#include "trace/trace.h"

/* Both lists hold traces in any order. */
struct placed_edges {
	/* Taken branches and calls, without a run. */
	struct trace_list branches;
	/* `from` is the start of a block that was reached by falling into it. */
	struct trace_list steps;
};

/* Appends to @out, in any order, and reorders @edges. Returns 1 if the counts are those of every
 * branch that ran, 0 if they are sampled or too few to tell, or -ENOMEM. */
int runs_rebuild(const struct binary *binary, struct placed_edges *edges, struct trace_list *out);
