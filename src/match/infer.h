/* infer.h - counts for every block and arc of a new routine, from those of its partners. */
#pragma once

#include "match/ledger.h"

struct inference {
	struct graph *graphs; /* aligned, and indexed by enum side */
	const struct pairing *pairing;
	const struct ledger *ledger;
	double entries; /* how often the routine is called */
};

/* Sets the counts in the new graph. They are whole numbers and conserve flow. 0 or -ENOMEM. */
int infer(const struct inference *inference);

/* estimate.c: the first step, counts that need not agree with each other. 0 or -ENOMEM. */
int estimate(const struct inference *inference);

/* The old arc that @arc of the new graph was, or NULL. */
const struct arc *infer_old_arc(const struct graph *graphs, const struct arc *arc);
