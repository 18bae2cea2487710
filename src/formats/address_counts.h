/* address_counts.h - a profile as counts by address, which llvm-profgen and AutoFDO take.
 *
 * A trace is a branch and the straight-line run after it, but these tools want the two apart. So
 * each trace is split, equal runs and equal branches are summed, and what lies outside the binary's
 * own code is dropped. The tools then map the addresses to source lines themselves.
 */
#pragma once

#include "export/export.h"

/* Each list is sorted and summed, and uses `from`, `to` and `count`. The `from` of a branch that
 * comes from outside the binary's own code, or from its PLT, is TRACE_UNKNOWN. */
struct address_counts {
	struct trace_list runs, branches;
	struct trace_list samples; /* `to` is the same as `from` */
};

/* A format's check: these tools look addresses up in the debug information of the compiler. */
int address_counts_check(struct export_job *job, struct diag *diag);

/* Fills in the zeroed @counts from a raw job. Call address_counts_free() whatever the result. */
int address_counts_make(struct address_counts *counts, const struct export_job *job,
			struct diag *diag);
void address_counts_free(struct address_counts *counts);

/* Writes the length of @list, then "FROM<separator>TO:COUNT" for each entry; with no @separator,
 * "FROM:COUNT". */
void address_counts_write(const struct trace_list *list, const char *separator, struct writer *out);
