/* infer.h - the branches that a program most probably took, from plain samples of its time.
 *
 * docs/inference.md explains the method. Threads: any number of calls at once, each of which uses
 * all cores. The result does not depend on their number.
 */
#pragma once

#include "binary/binary.h"
#include "trace/trace.h"

/*
 * Takes a normal list of @samples of @binary, whose counts are real numbers of samples, since those
 * tell how much is noise. @outcomes, which may be NULL, is a normal list of where the branches just
 * after those samples went (binary/lookahead.h), in `from` and `to`.
 *
 * If the result @is_for_layout, it leans to a good layout that the binary already has, and then
 * does not conserve flow; see traces.c.
 *
 * Fills in the zeroed @out with a normal list of branch traces at the same
 * binary's addresses: each taken branch and call without a run, and each run without a branch. A
 * sample stands for about INFER_INSNS_PER_SAMPLE instructions. 0 or -ENOMEM.
 */
int infer_branches(const struct binary *binary, const struct trace_list *samples,
		   const struct trace_list *outcomes, bool is_for_layout, struct trace_list *out);

#define INFER_INSNS_PER_SAMPLE 10000.0
