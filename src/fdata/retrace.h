/* retrace.h - turns fdata back into traces, so that it is stored and exported like any recording.
 *
 * fdata counts the edges between blocks, and traces count taken branches with the straight runs
 * after them. Many sets of traces give the same edges, and this finds one.
 *
 * First each record is placed in the binary. As in llvm-bolt, a record within a function stands for
 * the edge between the blocks that hold its two ends, since neither instrumentation nor BAT always
 * names the instruction that branched. That edge is either a step into the next block, or a branch
 * that some instruction takes.
 *
 * Then the blocks of each function are walked in order of address. A branch into a block opens
 * runs there, a branch out of it ends as many, and exactly the step's count stay open for the next
 * block. Where the counts of a block do not balance, runs begin or end without a branch. So an
 * export gives the edges back, and every block is covered as often as it ran, which is what the
 * views and the compiler formats count.
 *
 * fdata has no returns. A run that reaches one gets a return to an unknown place, so that it does
 * not look like a run whose sequel went unrecorded. In the caller, the run goes on over the call.
 *
 * For a jump into the middle of another fragment, instrumentation names that fragment's start. The
 * trace gets the true target, which matching and the compilers need. A second trace with the named
 * target and the count 0 marks the jump, so that llvm-bolt can be given the record as it was.
 *
 * fdata has no CPU time either. Instrumentation counts every branch, so its counts would weigh
 * thousands of times too much at the rate of samples. They are known by their balance, and get the
 * time in which a CPU takes so many branches.
 *
 * A record that the binary cannot explain is kept as a count at TRACE_MISFIT.
 */
#pragma once

#include "binary/binary.h"
#include "fdata/sum.h"

/* Weighted by count. Memory samples are in neither. */
struct retrace_totals {
	double total, misfits;
	char missing_name[128]; /* of the hottest record with a name that the binary lacks; or "" */
};

/* Adds the records of @sum to the groups of @id in @set, whose lists are normal before and after.
 * @binary is what llvm-bolt would be given with them, and so is not BOLTed. 0 or -ENOMEM. */
int fdata_retrace(const struct fdata_sum *sum, const struct binary *binary, const struct id *id,
		  struct trace_set *set, struct retrace_totals *totals);
