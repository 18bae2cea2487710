/* source.h - what an export is made from: binaries, each with its series of traces. */
#pragma once

#include "binary/binary.h"
#include "trace/set.h"

/* When stored traces were taken. All zero for traces from files. */
struct batch_span {
	uint64_t batches;
	int64_t since, until;	       /* the outer bounds of their windows */
	int64_t first_time, last_time; /* of the batches themselves */
};

void batch_span_add(struct batch_span *sum, const struct batch_span *part);

/* Traces of one kind and event that were taken at one rate. */
struct export_series {
	struct trace_key key;		 /* its id is not read */
	const struct trace_list *traces; /* normal; NULL while the source is only listed */
	uint64_t count;			 /* the sum of their counts */
	struct cpu_time cpu;
	struct batch_span span;
	size_t group;	  /* 1 + the index of the --share that selects it; 0 if none does */
	const char *note; /* for its line in the summary; or NULL */
};

/* The traces of one binary. An export borrows all of this. */
struct export_source {
	const char *name; /* the file's name, for messages and headers */
	struct id id;
	/* NULL only if the format does not need it; the traces then go unchecked. */
	const struct binary *binary;
	/* For a BOLTed binary that is carried onto another build: BOLT's input. */
	const struct binary *original;
	VEC(struct export_series) series;
	int64_t time; /* by which it fades against other builds; 0 in all sources if none do */

	/* Why it cannot be used, with the remedy; or NULL. If @error is 0 the traces are simply not
	 * the ones asked for, and their weight does not count as lost. */
	const char *problem;
	int error;
};

/* Adds a series for each list of @set, which must outlive the source. 0 or -ENOMEM. */
int export_source_add_set(struct export_source *source, const struct trace_set *set);
