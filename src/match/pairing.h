/* pairing.h - which routine of the new build each one of the old build became.
 *
 * Threads: read-only once made.
 */
#pragma once

#include "match/code.h"
#include "match/match.h"

enum side {
	OLD,
	NEW,
	SIDE_COUNT
};

struct pairing {
	const struct binary *binaries[SIDE_COUNT];
	/* By head: the other side's, or FUNCTION_NONE. Old routines share a partner if the linker
	 * has folded them; it names one of them. */
	uint32_t *partners[SIDE_COUNT];
	uint8_t *stages; /* by old head: enum stage */
	/* By old head; borrowed. Only routines with weight are searched for. */
	const double *weights;
};

void pairing_free(struct pairing *pairing);

/* Equal for the two routines of a pair, and for all that the compiler made of one function. */
uint64_t pairing_label(const struct pairing *pairing, enum side side, uint32_t function);

/* Identifies what @instruction of the routine @head names outside it; 0 if nothing does. */
uint64_t pairing_reference_label(const struct pairing *pairing, enum side side, uint32_t head,
				 const struct instruction *instruction);

void pairing_join(struct pairing *pairing, uint32_t old, uint32_t new, enum stage stage);

static inline bool pairing_is_open(const struct pairing *pairing, enum side side, uint32_t function)
{
	return pairing->partners[side][function] == FUNCTION_NONE &&
	       routine_of(pairing->binaries[side], function) == function;
}
