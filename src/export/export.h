/* export.h - turns the traces of one or more binaries into one profile, ready to be written.
 *
 * The daemon and `lbrctl convert` both fill in an export_request, and get an export_job back. That
 * is the only result: every format writes it, and the views and pages read it.
 *
 * An export first chooses between branches and one event's plain samples. It then takes one
 * source at a time: it resolves the traces against their binary, checks that they fit, carries
 * the profile onto another build if that is asked for, and adds it to the sum.
 *
 * Preparing does all that can fail for a reason other than the output itself, so a caller can
 * report the outcome before it sends the first byte.
 */
#pragma once

#include "export/options.h"
#include "profile/fit.h"
#include "trace/set.h"

/* The traces of one binary. An export borrows all of this. */
struct export_source {
	const char *name; /* the file's name, for messages and headers */
	struct id id;
	/* NULL only if the format does not need it; the traces then go unchecked. */
	const struct binary *binary;
	/* For a BOLTed binary that is carried onto another build: BOLT's input. */
	const struct binary *original;
	/* Normal lists, at most one for each kind and event. The ids in the keys are not read. */
	const struct trace_set *traces;
};

struct export_request {
	struct export_options options;
	/* Several are summed: BOLTed variants of one input or, with `onto`, any builds. */
	const struct export_source *sources;
	size_t source_count;
	const struct binary *onto; /* or NULL */
};

struct export_job {
	struct export_request request;
	enum trace_kind kind;	      /* TRACE_BRANCHES or TRACE_SAMPLES */
	char event[TRACE_EVENT_SIZE]; /* of the samples */
	struct profile profile;
	struct fit fit;
	double density;
	struct trace_list traces; /* for a raw format: those that fit, without their bad runs */
	struct writer summary;	  /* lines for the user, free of control characters */
};

struct format {
	const char *name;
	const char *media_type;
	bool is_raw; /* writes the job's traces, and so takes one source and no `onto` */
	bool binary_is_optional;
	bool skips_bat; /* shows a BOLTed binary's own code */
	/* Refuses a job that the format cannot be right for, or adds to its summary; or NULL. */
	int (*check)(struct export_job *job, struct diag *diag);
	/* Failures of the writer are the caller's to find. */
	int (*write)(const struct export_job *job, struct writer *out, struct diag *diag);
};

/* Which of the sources' traces an export uses. */
struct trace_choice {
	enum trace_kind kind; /* TRACE_BRANCHES or TRACE_SAMPLES */
	const char *event;    /* of the samples, borrowed from a source; "" for branches */
	bool leaves_samples;  /* there are plain samples besides the branches */
};

/* -ENODATA if the sources have nothing of what is asked for, -EINVAL if they have several. */
int export_choose_traces(const struct export_request *request, struct trace_choice *out,
			 struct diag *diag);

/* The source's traces of that kind and event; NULL if it has none. */
const struct trace_list *export_find_traces(const struct export_source *source,
					    enum trace_kind kind, const char *event);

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

void export_free(struct export_job *job);
