/* pair.h - finds the routine of the new build that each one of the old build became.
 *
 * The search goes in stages, from the surest to the weakest, and each sees only what the earlier
 * ones left. Most routines share a key with their partner alone, such as a name or a hash of their
 * code. The rest are paired by weighing traits, such as callers and parts of names.
 */
#pragma once

#include "match/pairing.h"

/* Fills in a pairing that has its binaries and weights. 0 or -ENOMEM; free it either way. */
int pair_routines(struct pairing *pairing);

/* The stages of pair_routines() that weigh traits. 0 or -ENOMEM. */
int pair_by_traits(struct pairing *pairing);
