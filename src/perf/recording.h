/* recording.h - turns what perf recorded into traces for each binary.
 *
 * data.c reads perf.data and script.c reads `perf script` text. Both feed a replay, which follows
 * each process's mappings (tasks.h) and counts by file and file offset (stacks.h). Only at the end
 * are the files looked for (origin.h) and the distinct counts given link-time addresses (link.h),
 * so memory follows the amount of code that ran and not the length of the recording.
 *
 * Invariant: each branch or sample that was read is counted once in the report, as kept or lost.
 */
#pragma once

#include "binary/image.h"
#include "perf/source.h"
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

struct recording_options {
	const struct recording_target *target; /* NULL: every binary, as found on disk */
	const struct id *only_id;	       /* without a target: only this binary; or NULL */
	const uint32_t *pids;		       /* only these processes, if there are any */
	size_t pid_count;
	bool keeps_partial; /* a cut ends the recording instead of failing it */
	/* May be NULL. @total_bytes is 0 if it is not known. */
	void (*progress)(void *context, uint64_t done_bytes, uint64_t total_bytes);
	void *context;
};

enum recording_fate {
	FATE_KEPT,
	FATE_KERNEL,
	FATE_PADDING,
	FATE_UNMAPPED,
	FATE_UNKNOWN_PROCESS,
	FATE_OTHER_PROCESS,
	FATE_OTHER_BINARY,
	FATE_OTHER_BUILD,
	FATE_NO_STACK,
	FATE_NO_ADDRESS,
	FATE_UNKNOWN_EVENT,
	FATE_FILE_MISSING,
	FATE_FILE_UNUSABLE,
	FATE_FILE_CHANGED,
	FATE_OUTSIDE_CODE,
	FATE_SKYLAKE,
	FATE_COUNT,
};

struct recording_counts {
	uint64_t branches[FATE_COUNT];
	uint64_t samples[FATE_COUNT]; /* those without a branch stack */
};

struct recording_binary {
	char *path;	     /* as recorded */
	char *file;	     /* where it can be read now; NULL if it was not found or not wanted */
	struct id id;	     /* of that file */
	struct id traces_id; /* the bare build-id, if the BOLTed variant that ran is not proven */
	bool is_unproven;    /* nothing in the recording confirms that this file ran */
	struct recording_counts counts;
};

struct recording_report {
	VEC(struct recording_binary) binaries; /* those that ran, by path */
	struct recording_counts elsewhere;     /* what belongs to no binary */
	uint64_t sample_count;		       /* with and without branch stacks */
	uint64_t overrun_count;		       /* records that the kernel dropped */
	bool is_complete;		       /* all of it was read, and the counts add up */
	struct diag cut;		       /* where the recording broke off; else empty */
};

enum recording_format recording_probe(const uint8_t *data, size_t length);

/*
 * Adds the recording's traces to @traces and leaves them normal. The caller frees *report, which
 * starts zeroed, after a failure too. It is -ENODATA if nothing could be kept; the report then
 * says why.
 */
int recording_read(struct source *source, enum recording_format format,
		   const struct recording_options *options, struct trace_set *traces,
		   struct recording_report *report, struct diag *diag);

bool recording_has_kept(const struct recording_report *report);
void recording_counts_add(struct recording_counts *sum, const struct recording_counts *part);
void recording_report_free(struct recording_report *report);
