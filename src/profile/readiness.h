/* readiness.h - whether enough has been recorded, and if not, how many times more it takes.
 *
 * BOLT's density says how thick the counts are in the functions that have any. It cannot tell that
 * most of the program is missing: three heavy traces are very dense. So this also estimates the
 * share of the program's work that runs in code which no trace has shown yet.
 *
 * The estimate is Good and Turing's: the chance that the next count falls on something new is the
 * share of the counts that fell on something seen only once. "Once" is the smallest count, so
 * multiplying all counts changes nothing. Branches have a second witness: a run ends at a taken
 * branch, and if that branch is in no trace, the work that followed it is unseen.
 *
 * A handful of traces is never enough, however heavy they are, unless the program has hardly more
 * code. The counts of so tiny a program are taken as they stand.
 */
#pragma once

#include "binary/binary.h"
#include "trace/trace.h"

/* What one list of recorded traces says of the work that it stands for. */
struct coverage {
	enum trace_kind kind;
	double weight;	     /* of that work, in any unit; the caller sets it */
	double observations; /* how many counts there really are */
	double unseen;	     /* from 0 to 1 */
	double decay;	     /* `unseen` falls as this power of `observations` */
};

VEC_STRUCT(coverage_list, struct coverage);

struct readiness {
	bool is_ready;
	bool needs_density; /* BOLT's advice on it applies */
	double density;
	double unseen_percent;
	double times_more; /* as much again as this makes it ready; 1 if it is */
};

/* A profile is ready when at most this share of the work is unseen. */
#define UNSEEN_ADVISED_PERCENT 2.0

/* @traces is normal, and holds recorded counts, not inferred ones. @binary is what they were taken
 * on, or NULL. 0 or -ENOMEM. */
int readiness_measure(const struct binary *binary, enum trace_kind kind,
		      const struct trace_list *traces, struct coverage *out);

/* Judges the blend of @parts, whose recorded counts have @density. BOLT's advice on density is
 * about branches, so it applies only if those have most of the weight. */
struct readiness readiness_judge(const struct coverage_list *parts, double density);
