/* blend.h - sums profiles by the work that each stands for.
 *
 * A count means more at a low rate of sampling than at a high one, so each profile comes with the
 * weight of one of its counts. The sum keeps the finest of those units and scales the rest up, so
 * no count is rounded away, and profiles of one rate add up exactly.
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
	double weight;	 /* of all */
	double recorded; /* the sum of the parts' counts before they were scaled */
};

/* Adds @part, which has @weight in all and @unit for each count. It may change or empty @part,
 * which the caller still frees. 0 or -ENOMEM. */
int blend_add(struct blend *blend, struct profile *part, double unit, double weight);

/* Fills in the zeroed @out from two blends of one binary's edges, either of which may be empty.
 * Their profiles are spent, and the caller still frees them. 0 or -ENOMEM. */
int blend_join(struct blend *measured, struct blend *inferred, struct profile *out);
