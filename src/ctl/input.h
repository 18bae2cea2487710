/* input.h - reads a FILE of convert or push: pre-aggregated text, perf.data or perf script text. */
#pragma once

#include "ctl/command.h"
#include "perf/recording.h"
#include "trace/preagg.h"

/* What the file is about. With neither an ELF file nor an id: whatever it names. */
struct input {
	const struct input_options *options;
	const char *elf_path;
	const struct image *image; /* of elf_path */
	const struct id *id;
};

struct input_result {
	struct recording_report recording; /* empty for pre-aggregated text */
	struct preagg_totals text;	   /* zero for a recording */
	bool is_empty;
};

/*
 * Tells the format of @path, or of standard input for "-", by its content, and adds its traces to
 * @traces. Shows a recording's progress and summary on standard error. Zero @result first, and
 * free its recording whatever happens.
 */
int input_read(const struct input *input, const char *path, struct trace_set *traces,
	       struct input_result *result, struct diag *diag);
