/* profgen.c - the input of llvm-profgen --unsymbolized-profile --use-offset=0. */
#include "formats/formats.h"
#include "formats/sums.h"

static int write_profgen(const struct export_job *job, struct writer *out, struct diag *diag)
{
	struct sums sums = { 0 };
	int ret = sums_make(&sums, job, diag);

	if (ret == 0) {
		/* A plain sample is a run of one instruction. */
		sums_write(job->kind == TRACE_SAMPLES ? &sums.samples : &sums.runs, "-", out);
		sums_write(&sums.branches, "->", out);
	}
	sums_free(&sums);
	return ret;
}

const struct format format_llvm_profgen = {
	.name = "llvm-profgen",
	.media_type = "text/plain",
	.is_raw = true,
	.check = sums_check,
	.write = write_profgen,
};
