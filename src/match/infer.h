/* infer.h - counts for every block and arc of a new routine, from those of its partners. */
#pragma once

#include "match/old_profile.h"

struct inference {
	struct graph *graphs; /* aligned, and indexed by enum side */
	const struct pairing *pairing;
	const struct old_profile *old_profile;
	uint32_t own_count; /* of the old nodes; the others are those of donors */
	double entries;	    /* how often the routine is called */
};

/* Sets the counts in the new graph. They are whole numbers and conserve flow. 0 or -ENOMEM. */
int infer(const struct inference *inference);

/* estimate.c: the first step, counts that need not agree with each other. 0 or -ENOMEM. */
int estimate(const struct inference *inference);

/* loops.c: if the new graph's counts lack a hot loop that the old one had, corrects the guesses
 * among the @odds, by new arc, and returns 1. Else 0 or -ENOMEM. */
int loops_set_odds(const struct inference *inference, double *odds);

/* The old arc that @arc of the new graph was, or NULL. */
const struct arc *infer_old_arc(const struct graph *graphs, const struct arc *arc);
