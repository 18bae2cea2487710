/* weights.h - which series an export takes, and how much a count of each weighs.
 *
 * A weight is seconds of CPU time, so the same work counts the same at any rate and in either kind.
 * A series that came without its time is assumed to have the rate of the others of its kind or, if
 * none has one, perf's default. If the rates of one binary's series differ only as much as clock
 * speeds and stack depths do, they are taken as one, so that the counts of an even fleet add up
 * unscaled.
 *
 * Branches and all samples of time or cycles are taken together. The samples of any other event are
 * taken alone, when they are asked for or there is nothing else.
 */
#pragma once

#include "export/options.h"
#include "export/source.h"

struct weights {
	bool takes[2];		      /* by kind: TRACE_BRANCHES and TRACE_SAMPLES */
	bool is_one_event;	      /* it takes the samples of `event` and no others */
	bool infers;		      /* the samples are to become branches */
	bool is_for_layout;	      /* for infer_branches(); the caller may set it */
	char event[TRACE_EVENT_SIZE]; /* the heaviest of the samples' events */

	bool is_timed[2];	 /* by kind: some series came with its time */
	double assumed_rates[2]; /* by kind: the seconds of a count that came without its time */
	double factors[SHARES_MAX + 1]; /* for each group of series, to give it its share */
	int64_t half_life_s;
};

/*
 * Decides from the sizes of the series, without reading traces.
 *
 *   -ENODATA  the sources have nothing of what is asked for
 *   -EINVAL   they have samples of several events, none of which is time
 */
int weights_init(struct weights *weights, const struct export_options *options,
		 const struct export_source *sources, size_t count, struct diag *diag);

/* Multiplies the factor of each group by its entry in @corrections, unless that is 0. */
void weights_correct(struct weights *weights, const double *corrections);

/*
 * --share is apportioned before any build is opened, so it is missed if some are then left out.
 * @used is the weight that each group has in the result. Returns 0 if the shares are met, and
 * otherwise 1, with the @corrections that will meet them. -ENODATA if a share has nothing left.
 */
int weights_check_shares(const struct shares *shares, const double *used, double *corrections,
			 struct diag *diag);

/* Why @series is not taken, with the remedy; NULL if it is. */
const char *weights_refusal(const struct weights *weights, const struct export_series *series);

/* The CPU time of @series, measured or estimated. */
double weights_seconds(const struct weights *weights, const struct export_series *series);

/* The same, adjusted for --share. */
double weights_of_series(const struct weights *weights, const struct export_series *series);

/* The mean seconds of those counts of @source that came without their time, judged by it alone. */
double weights_untimed_rate(const struct export_source *source);

/* What is left of a weight from @time, against one from @newest. */
double weights_fade(const struct weights *weights, int64_t time, int64_t newest);

/* How series of different rates are scaled before they are summed. */
enum sum_scale {
	SUM_AS_RECORDED,
	SUM_FINEST,    /* by weight, and up, so that no count is lost */
	SUM_EFFECTIVE, /* by weight, to as many counts as would be equally noisy at one rate */
};

/* A source's series of one kind as one list. */
struct weighted_traces {
	struct trace_list traces; /* normal */
	bool is_borrowed;	  /* from the only series */
	bool is_scaled;
	double weight, unit; /* of all, and of one count */
	double recorded;     /* the sum of the counts as they were */
};

/* Fills in the zeroed @out from the series of @kind that are taken. 0 or -ENOMEM. Call
 * weighted_traces_free() whatever the result. */
int weights_sum(const struct weights *weights, const struct export_source *source,
		enum trace_kind kind, enum sum_scale scale, struct weighted_traces *out);
void weighted_traces_free(struct weighted_traces *sum);

/* infer_branches(), with all of the source's outcomes. They weigh by --share, but not by rate. */
int weights_infer_from(const struct weights *weights, const struct export_source *source,
		       const struct trace_list *samples, struct trace_list *out);

/* Fills in the zeroed @out with the branches that are inferred from all of the source's samples.
 * Inference gains from more samples, so those of like rates are summed first. Those of a far higher
 * rate are inferred apart, since in that sum most of them would be rounded away. 0 or -ENOMEM. */
int weights_infer(const struct weights *weights, const struct export_source *source,
		  struct weighted_traces *out);

/* Adds @inferred to @measured so that each has its weight's share. Either may be empty, and both
 * are changed. 0 or -ENOMEM. */
int weights_mix(struct weighted_traces *measured, struct weighted_traces *inferred);
