/* noise.h - how far a figure may differ between two profiles of the same work.
 *
 * Two things move it. The first is sampling, which shrinks as the independent observations grow in
 * number. A branch stack is one observation, since its branches followed each other. The second is
 * that no two executions are alike: caches, neighbours and inputs differ, however many samples are
 * taken. That variation is measured between *repeats*, which are the parts of a profile that were
 * recorded apart. While there are few repeats or none, an assumed variation stands in for it, with
 * the weight of several. The two are summed, and Student's t gives the margin.
 */
#pragma once

#include "base/util.h"

enum {
	/* Stored traces do not say how deep their stacks were. Most hardware has at most this. */
	NOISE_STACK_DEPTH = 32
};

/* The sums over the repeats of one profile, each of which has some total. */
struct repeats {
	double count, total, squares;
};

/* The same for one figure, which is a part of each repeat's total. */
struct scatter {
	double sum, squares;
};

void repeats_add(struct repeats *repeats, double total);
void scatter_add(struct scatter *scatter, double part, double total);

/* How many repeats of equal size would be as good; at least 1. */
double repeats_effective(const struct repeats *repeats);

/* The variance of part / total from one repeat to the next, less what sampling explains: that is
 * @unit_variance / total in each. */
double scatter_excess(const struct scatter *scatter, const struct repeats *repeats,
		      double unit_variance);

/* What one profile knows of a figure. */
struct estimate {
	double sampling;  /* the variance that sampling gives it */
	double variation; /* the variance between repeats, relative to the figure's scale */
	double repeats;	  /* effective ones */
};

/* The difference between the two that chance exceeds with the probability @risk. @assumed is the
 * standard deviation between repeats, relative to @scale, for as long as none is measured. */
double noise_margin(const struct estimate sides[2], double scale, double assumed, double risk);
