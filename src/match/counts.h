/* counts.h - counts for every node and arc of a new routine, from those of its partners.
 *
 * The solver that serves plain samples does the work. A partner's odds are a firm prior for a
 * branch, and a partner's count is an observation. Any other branch has the model's prior, which
 * leans to the way that the compiler made the fall-through.
 *
 * Odds go before counts, because they are what decides the layout, and because they survive where
 * counts do not: when a compiler copies or merges blocks, or when copies are taken for each other.
 */
#pragma once

#include "infer/solver.h"
#include "match/old_profile.h"

struct evidence {
	struct graph *graphs; /* aligned, and indexed by enum side */
	const struct pairing *pairing;
	const struct old_profile *old_profile;
	uint32_t own_count; /* of the old nodes; the others are those of donors */
	double entries;	    /* how often the routine is called */
};

/* Sets the counts in the new graph. @solver has only the flow graph that this was made of, and is
 * good for nothing else afterwards. 0 or -ENOMEM. */
int counts_infer(const struct evidence *evidence, struct solver *solver);
