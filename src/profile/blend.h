/* blend.h - sums profiles by the work that each stands for.
 *
 * What was recorded is no measure of work: a count means more at a low rate than at a high one, a
 * BOLTed variant takes fewer branches than its original, and inferred counts have a scale of their
 * own. But equal work takes about as many edges in all of them, so a profile's weight is spread
 * over its edges. The sum keeps the finest of the units that this gives and scales the rest up, so
 * no count is rounded away.
 *
 * Measured and inferred branches are summed apart, and joined last. Each brings its weight to a
 * function, but where the measured counts are thick, they decide which way the branches go.
 */
#pragma once

#include "profile/profile.h"

/* Zeroed, it is empty. */
struct blend {
	struct profile profile;
	double unit;	 /* the weight of one count */
	double recorded; /* the sum of the parts' counts before they were scaled */
	bool is_scaled;	 /* some of them were */
};

/* The weight of one count of @profile, if all of them have @weight. */
double blend_unit(const struct profile *profile, double weight);

/* Adds @part, whose counts each weigh @unit. It may change or empty @part, which the caller still
 * frees. 0 or -ENOMEM. */
int blend_add(struct blend *blend, struct profile *part, double unit);

/* Fills in the zeroed @out from two blends of one binary's edges, either of which may be empty.
 * Their profiles are spent, and the caller still frees them. 0 or -ENOMEM. */
int blend_join(struct blend *measured, struct blend *inferred, struct profile *out);
