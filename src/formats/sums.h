/* sums.h - a job's runs, branches and samples, each summed apart as compilers' tools take them. */
#pragma once

#include "export/export.h"

/* Each list is normal, and uses `from`, `to` and `count`. An end that lies outside the binary's
 * own code, which includes the PLT, is TRACE_UNKNOWN; only a branch's `from` may be that. */
struct sums {
	struct trace_list runs, branches;
	struct trace_list samples; /* `to` is the same as `from` */
};

/* A format's check: these tools look addresses up in the debug information of the compiler. */
int sums_check(struct export_job *job, struct diag *diag);

/* Fills in the zeroed @sums from a raw job. Call sums_free() whatever the result. */
int sums_make(struct sums *sums, const struct export_job *job, struct diag *diag);
void sums_free(struct sums *sums);

/* Writes the length of @list, then "FROM<separator>TO:COUNT" for each entry; with no @separator,
 * "FROM:COUNT". */
void sums_write(const struct trace_list *list, const char *separator, struct writer *out);
