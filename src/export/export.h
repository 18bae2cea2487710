/* export.h - turns the traces of one or more binaries into one profile, ready to be written.
 *
 * The daemon and `lbrctl convert` both fill in an export_request, and get an export_job back. That
 * is the only result: every format writes it, and the views and pages read it.
 *
 * An export takes one source at a time (gather.h), and each takes the same path: its traces are
 * resolved against their binary and checked for fit, its samples are turned into branches, the
 * profile is carried onto the build that is asked for, and it joins the sum with its weight. A
 * source that fails on the way is left out. The export fails if that loses most of the weight.
 *
 * Preparing does all that can fail for a reason other than the output itself, so a caller can
 * report the outcome before it sends the first byte.
 */
#pragma once

#include "export/options.h"
#include "export/summary.h"
#include "profile/fit.h"
#include "profile/readiness.h"

struct source_list {
	const struct export_source *items;
	size_t count;
};

/* Lets an export hold one build of many at a time. */
struct build_reader {
	/* Gives the sources that the listed one at @index stands for: a build and its variants. One
	 * that cannot be used has a problem; an error ends the export. */
	int (*open)(void *context, size_t index, struct source_list *out, struct diag *diag);
	/* Follows every call of open(). */
	void (*close)(void *context);
	void *context;
	uint64_t stamp; /* differs if open() may give other sources for the same list */
};

struct export_request {
	struct export_options options;
	/* One build and its BOLTed variants; or, with a reader, any builds, newest first, which are
	 * only listed and have neither binaries nor traces. The first has no problem. */
	const struct export_source *sources;
	size_t source_count;
	const struct binary *onto; /* or NULL */
	struct build_reader reader;
	double share_corrections[SHARES_MAX + 1]; /* zero; export_prepare() sets its own copy's */
};

struct export_job {
	struct export_request request;
	enum trace_kind kind;	      /* TRACE_BRANCHES, measured or inferred, or TRACE_SAMPLES */
	char event[TRACE_EVENT_SIZE]; /* of the samples, for TRACE_SAMPLES */
	struct profile profile;
	bool is_scaled;		 /* its counts are, to weigh recordings of different rates */
	double inferred_percent; /* of the weight */
	double group_weights[SHARES_MAX + 1]; /* what each group of --share has in the result */
	/* If all branches are inferred: the samples that they are inferred from, unless `onto`. */
	struct profile samples;
	struct trace_list traces; /* for a raw format: those that fit, without their bad runs */
	void *state;		  /* the format's own; see take() */
	size_t state_bytes;	  /* for the cache, if the format says */

	/* These speak of what was recorded and used, never of inferred counts. */
	struct fit fit;
	struct readiness readiness;
	struct batch_span span;

	struct summary_entries entries;
	struct writer summary; /* lines for the user, free of control characters */
};

struct format {
	const char *name;
	const char *media_type;
	bool is_raw;	  /* writes the job's traces, and so takes one source and no `onto` */
	bool is_recorded; /* and those as they came: neither weighed nor inferred */
	bool binary_is_optional;
	bool names_only;    /* holds no offsets, so one build's output suits the next */
	bool is_for_layout; /* llvm-bolt reads it; see infer_branches() */
	bool skips_bat;	    /* shows a BOLTed binary's own code */
	/*
	 * For a format that sums builds in its own terms, in job->state; else NULL. It gets each
	 * binary's traces of job->kind that fit, measured and inferred together, and their weight.
	 * The binary is closed afterwards. Any error but -ENOMEM only leaves that source out.
	 */
	int (*take)(struct export_job *job, const struct export_source *source,
		    const struct trace_list *traces, double weight, struct diag *diag);
	void (*release)(void *state);
	/* Refuses a job that the format cannot be right for, or adds to its summary; or NULL. */
	int (*check)(struct export_job *job, struct diag *diag);
	/* Failures of the writer are the caller's to find. */
	int (*write)(const struct export_job *job, struct writer *out, struct diag *diag);
};

/* Whether all that was recorded is plain samples. */
static inline bool export_is_sampled(const struct export_job *job)
{
	return job->kind == TRACE_SAMPLES || job->samples.edges.count;
}

/* How many of the request's sources have no problem. */
size_t export_usable_sources(const struct export_request *request);

/*
 * Makes the profile. The result borrows from the request's sources.
 *
 *   -ENODATA  the export would be empty
 *   -ERANGE   too much does not fit, or the profile is thinner than asked
 *   -EINVAL   the request is ambiguous, or the format cannot serve it
 */
int export_prepare(const struct export_request *request, struct export_job **out,
		   struct diag *diag);

/* Writes and flushes. */
int export_write(const struct export_job *job, struct writer *out, struct diag *diag);

/* Writes the whole summary as JSON, and does not flush. */
int export_write_summary(const struct export_job *job, struct writer *out, struct diag *diag);

void export_free(struct export_job *job);
