/* address_counts.h - a profile as counts by address, from which compilers' profiles are made.
 *
 * A trace is a branch and the straight-line run after it, but source lines need the two apart. So
 * each trace is split, equal runs and equal branches are summed, and what lies outside the binary's
 * own code is dropped. The counts of a BOLTed binary become those of its original (bat_counts.h),
 * because only that has the compiler's debug information.
 */
#pragma once

#include "export/export.h"
#include "formats/executions.h"

/* Each list is sorted and summed, and uses `from`, `to` and `count`. The `from` of a branch that
 * comes from outside the binary's own code, or from its PLT, is TRACE_UNKNOWN. */
struct address_counts {
	/* Set beforehand, this saves the work of sorting the runs, and of branches that are no
	 * calls. */
	bool is_for_lines;
	const struct binary *binary; /* that the addresses are of */
	struct trace_list runs, branches;
	struct trace_list samples;    /* `to` is the same as `from` */
	struct executions executions; /* of the runs or the samples */
};

/* The check of a raw format: a BOLTed source needs its original. */
int address_counts_check(struct export_job *job, struct diag *diag);

/* Fills in @counts, otherwise zeroed, from the @traces of a source. Free them whatever the result.
 */
int address_counts_make(struct address_counts *counts, const struct export_source *source,
			enum trace_kind kind, const struct trace_list *traces, struct diag *diag);
void address_counts_free(struct address_counts *counts);

/* For each function of the binary, whether any fragment of it ran, or was called or left. The
 * caller frees the array. NULL when out of memory. */
bool *address_counts_mark_functions(const struct address_counts *counts);

/* How much of the work a compiler's profile has no place for. A zeroed one is empty. */
struct unplaced {
	double all_work, work;
	const struct function *hottest;
	double hottest_work;
	const char *lack;  /* what that function lacks, as in "source lines" */
	const char *flags; /* the compiler's options that would give it that */
};

/* Counts the work of @function. @lack and @flags are NULL if the profile has a place for it. */
void unplaced_add(struct unplaced *unplaced, const struct address_counts *counts,
		  const struct function *function, const char *lack, const char *flags);

/* Writes the length of @list, then "FROM<separator>TO:COUNT" for each entry; with no @separator,
 * "FROM:COUNT". */
void address_counts_write(const struct trace_list *list, const char *separator, struct writer *out);
