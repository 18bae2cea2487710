/* recording.h - turns what perf recorded into traces for each binary.
 *
 * A recording has run-time addresses from many processes, and may be far larger than memory. It is
 * read once, by perf_data.c or perf_script.c. Both feed an aggregator, which follows the mappings
 * of each process (tasks.h) and counts by file and file offset. Only at the end are the files
 * looked for (identify.h) and the distinct counts given link-time addresses (attribute.h). So
 * memory follows the amount of code that ran, and not the length of the recording.
 */
#pragma once

#include "binary/image.h"
#include "perf/byte_stream.h"
#include "perf/cgroup_labels.h"
#include "perf/report.h"
#include "trace/set.h"

enum {
	/* This much of a file is enough to tell its format. */
	RECORDING_PROBE_BYTES = 1 << 18
};

enum recording_format {
	RECORDING_NONE,
	RECORDING_DATA,
	RECORDING_SCRIPT,
};

/* One ELF file that stands for the mappings with its build-id, or else its file name. */
struct recording_target {
	const char *path;
	const struct image *image;
	struct id id;
	bool ignores_build_id;
};

VEC_STRUCT(recording_targets, struct recording_target);

struct recording_options {
	const struct recording_target *target; /* NULL: every binary, as found on disk */
	/* If the recording is read once for each of several targets: all of them. Or NULL. */
	const struct recording_targets *all_targets;
	const struct id *only_id; /* without a target: only this binary; or NULL */
	const uint32_t *pids;	  /* only these processes, if there are any */
	size_t pid_count;
	bool keeps_partial;  /* a cut ends the recording instead of failing it */
	bool ignores_stacks; /* a sample with a branch stack counts as a plain one */
	/* If set, it takes the traces of the cgroups that have labels of their own. */
	struct cgroup_labels *cgroups;
	/* May be NULL. @total_bytes is 0 if it is not known. */
	void (*progress)(void *context, uint64_t done_bytes, uint64_t total_bytes);
	void *context;
};

/* Reads enough for recording_probe(). That is little of perf.data, whose mappings must not wait. */
int recording_fill_probe(struct byte_stream *stream, struct diag *diag);
enum recording_format recording_probe(const uint8_t *data, size_t length);

/*
 * Adds the recording's traces to @traces and leaves them normal. The caller frees *report, which
 * starts zeroed, after a failure too. It is -ENODATA if nothing could be kept; the report then
 * says why.
 */
int recording_read(struct byte_stream *stream, enum recording_format format,
		   const struct recording_options *options, struct trace_set *traces,
		   struct recording_report *report, struct diag *diag);
