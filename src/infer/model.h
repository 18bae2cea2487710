/* model.h - what is known of programs in general: which way branches tend to go, and where a
 * timer's samples tend to land. tools/fit-inference fits the numbers, which stand in weights.c.
 */
#pragma once

#include "infer/solver.h"

/* What the code alone says of an edge. Its prior score is the weighted sum of these. */
enum edge_trait {
	TRAIT_TAKEN,
	TRAIT_TAKEN_IN_GOOD_LAYOUT,
	TRAIT_BACKWARD,
	TRAIT_BACKWARD_IN_GOOD_LAYOUT,
	TRAIT_FAR,
	TRAIT_CLOSES_LOOP,
	TRAIT_LEAVES_LOOP,
	TRAIT_ENTERS_LOOP,
	TRAIT_JOINS,
	TRAIT_TO_FRAGMENT,
	TRAIT_TAIL_CALL,
	TRAIT_DIES,
	TRAIT_RETURNS,
	TRAIT_CALLS,
	TRAIT_CALLS_LIBRARY,
	TRAIT_STORES,
	TRAIT_JUMPS_BACK,
	TRAIT_JUMPS_AHEAD,
	TRAIT_BRANCHES_AGAIN,
	TRAIT_SIZE,
	TRAIT_IS_ZERO,
	TRAIT_IS_NULL,
	TRAIT_HAS_NO_BIT,
	TRAIT_IS_CONSTANT,
	TRAIT_IS_EQUAL,
	TRAIT_IS_NEGATIVE,
	TRAIT_BELOW_CONSTANT,
	TRAIT_BELOW_VALUE,
	TRAIT_DISPATCHES,
	TRAIT_COUNT
};

/* A timer's sample lands on the instruction after the one that took the time. Before a block's
 * first instruction stands one of these in the place of an operation. */
enum {
	AFTER_ENTRY = OPERATION_COUNT,
	AFTER_DISPATCH,
	AFTER_BRANCH,
	AFTER_STEP,
	CONTEXT_COUNT
};

enum {
	/* The samples at an instruction depend on its operation and on the two before it. */
	COST_DEPTH = 3,
	SIGN_COUNT = 10,
	REVIEW_INPUTS = 2 * SIGN_COUNT + 4,
	REVIEW_UNITS = 8,
};

struct model {
	float traits[TRAIT_COUNT];
	/* The logarithm of an instruction's cost is the sum of one of each row. */
	float costs[COST_DEPTH][CONTEXT_COUNT];
	/* See review.c. Each unit has a weight for each input, a bias, and its own weight. */
	float review[REVIEW_UNITS][REVIEW_INPUTS + 2];
	float review_direct[REVIEW_INPUTS];
};

extern const struct model model;

/* @layout is 0 for a compiler's guess at a layout, and about 1 for one made with a profile. */
void model_traits(const struct solver *solver, const struct flow_edge *edge, double layout,
		  float traits[TRAIT_COUNT]);

/* Sets the prior, precision and score of every edge of a prepared solver. */
void model_set_priors(struct solver *solver, double layout);

/* The context of the block's instruction @index: its operation, and the two before it. */
void model_context(const struct flow_graph *graph, const struct flow_block *block, uint32_t index,
		   uint8_t context[COST_DEPTH]);

/* The samples that one run of an instruction draws, where an ordinary one draws about 1. */
double model_cost(const uint8_t context[COST_DEPTH]);
