/* profgen.c - the input of llvm-profgen --unsymbolized-profile --use-offset=0. */
#include "formats/address_counts.h"
#include "formats/formats.h"

/* The source of a branch from outside. At address 0, llvm-profgen would find the DWARF of functions
 * that the linker dropped. */
#define NO_CODE ((uint64_t)INT64_MAX)

static int write_profgen(const struct export_job *job, struct writer *out, struct diag *diag)
{
	struct address_counts counts = { 0 };
	int ret = address_counts_make(&counts, job->request.sources, job->kind, &job->traces, diag);

	if (ret < 0)
		goto out;
	vec_foreach (branch, &counts.branches)
		if (branch->from == TRACE_UNKNOWN)
			branch->from = NO_CODE;
	/* A plain sample is a run of one instruction. */
	address_counts_write(job->kind == TRACE_SAMPLES ? &counts.samples : &counts.runs, "-", out);
	address_counts_write(&counts.branches, "->", out);
out:
	address_counts_free(&counts);
	return ret;
}

const struct format format_llvm_profgen = {
	.name = "llvm-profgen",
	.media_type = "text/plain",
	.is_raw = true,
	.check = address_counts_check,
	.write = write_profgen,
};
