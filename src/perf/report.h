/* report.h - what was kept of a recording, what was lost, and why.
 *
 * Invariant: each branch or sample that was read is counted here once, under one fate.
 */
#pragma once

#include "base/hash.h"
#include "base/id.h"
#include "base/vec.h"
#include "base/writer.h"
#include "trace/labels.h"
#include "trace/set.h"

enum recording_fate {
	FATE_KEPT,
	FATE_KERNEL,
	FATE_MODULE,
	FATE_PADDING,
	FATE_WRONG_PATH,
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
	FATE_FILE_UNPROVEN,
	FATE_OTHER_LAYOUT,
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
	const struct labels *labels; /* of its cgroups, if they have their own; not owned */
	struct recording_counts counts;
	uint64_t unmapped_samples; /* its processes' part of those that belong to no binary */
};

struct recording_report {
	VEC(struct recording_binary) binaries; /* those that ran, by path */
	struct recording_counts elsewhere;     /* what belongs to no binary */
	uint64_t sample_count;		       /* with and without branch stacks */
	uint64_t overrun_count;		       /* records that the kernel dropped */
	uint64_t fingerprint;		       /* tells this recording from any other */
	char events[TRACE_EVENT_SIZE]; /* the names of the first few, with spaces between them */
	VEC(int) descriptors;	       /* through which the binaries' files can be read */
	bool has_damaged_ids;	       /* its table of build-ids was passed over */
	bool is_complete;	       /* all of it was read, and the counts add up */
	struct diag cut;	       /* where the recording broke off; else empty */
};

/* Takes a sample into the fingerprint. Its process, time and address are at its start. */
static inline void recording_report_note(struct recording_report *report, const void *sample,
					 size_t length)
{
	report->fingerprint = hash_bytes(report->fingerprint, sample, MIN(length, 128));
}

/* A word for the fate, such as "file-missing"; NULL if it is no loss. */
const char *recording_loss_name(enum recording_fate fate);

/* What one branch counts for among the samples of a complete report. */
double recording_samples_per_branch(const struct recording_report *report);

static inline double recording_samples(const struct recording_counts *counts,
				       enum recording_fate fate, double per_branch)
{
	return (double)counts->samples[fate] + (double)counts->branches[fate] * per_branch;
}

bool recording_has_kept(const struct recording_report *report);
void recording_counts_add(struct recording_counts *sum, const struct recording_counts *part);
void recording_report_free(struct recording_report *report);

/* Binaries that were not asked for share one line, unless nothing else was kept. */
void recording_report_write(const struct recording_report *report, const char *name,
			    struct writer *out);
