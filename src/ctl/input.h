/* input.h - reads a FILE of convert or push: pre-aggregated text, perf.data, perf script text or
 * fdata.
 *
 * fdata names functions, so only the binary's symbols can make traces of it. Its files are summed
 * as they are read, and input_place_fdata() takes that step once for all of them.
 */
#pragma once

#include "ctl/command.h"
#include "fdata/retrace.h"
#include "perf/recording.h"
#include "trace/preagg.h"

/* One sum for each header. */
VEC_STRUCT(fdata_sums, struct fdata_sum *);

/* What the file is about. With neither an ELF file nor an id: whatever it names. */
struct input {
	const struct input_options *options;
	const char *elf_path;
	const struct image *image; /* of elf_path */
	const struct id *id;
	/* These two are as in struct recording_options. */
	const struct recording_targets *all_targets;
	struct cgroup_labels *cgroups;
	struct fdata_sums *fdata; /* receives fdata; free it with input_free_fdata() */
	const char *copy;	  /* the path of a copy to read in place of the file; or NULL */
};

struct input_result {
	struct recording_report recording; /* empty unless it is a recording */
	struct preagg_totals text;	   /* zero unless it is pre-aggregated text */
	bool is_empty;
};

/*
 * Tells the format of @path, or of standard input for "-", by its content, and adds its traces to
 * @traces. Shows a recording's progress and summary on standard error. Zero @result first, and
 * free its recording whatever happens.
 */
int input_read(const struct input *input, const char *path, struct trace_set *traces,
	       struct input_result *result, struct diag *diag);

/* Adds the traces of all fdata that was read, if there was any. @binary is the input's ELF file, or
 * NULL if the caller has not opened it. */
int input_place_fdata(const struct input *input, const struct binary *binary,
		      struct trace_set *traces, struct diag *diag);

void input_free_fdata(struct fdata_sums *sums);
