/* markov.h - the counts that follow from the odds of a routine's branches.
 *
 * A block runs as often as it is entered, which gives one linear equation for each block. They are
 * solved exactly, by Gaussian elimination in the postorder of a depth-first search. When a block's
 * turn comes, all that is left of its successors is the headers of the loops around it, so the work
 * is the number of edges times the depth of the loops.
 *
 * Loops with many entries can cost more. If a routine needs more than MARKOV_MAX_TERMS_PER_EDGE,
 * its loops are cut open: a back edge leads outside, and its target becomes a root.
 */
#pragma once

#include "infer/flow_graph.h"

enum {
	MARKOV_MAX_TERMS_PER_EDGE = 64
};

#define MARKOV_UNREACHED UINT32_MAX

/* The chance to get from a row's block to that of the row `row`. */
struct markov_term {
	uint32_t row;
	double chance;
};

struct markov_row {
	uint32_t block;
	/* Its terms for earlier rows come first, then those for later ones. */
	uint32_t first_term, first_later, end_term;
	uint32_t loop_depth;
	bool is_loop_header;
	bool is_root;  /* execution may start here */
	double exit;   /* the chance to leave the routine before any later row is reached */
	double visits; /* for each time that it is entered from a later row */
	double workspace;
};

struct markov {
	const struct flow_graph *graph;
	VEC(struct markov_row) rows; /* in postorder */
	VEC(struct markov_term) terms;
	uint32_t *row_of; /* by block; or MARKOV_UNREACHED */
	bool has_open_loops;
};

/*
 * Prepares the zeroed @markov for a graph. Its roots are the first block and, where that does not
 * lead to a block in the bitmap @needed, whatever does. 0 or -ENOMEM; free it either way.
 */
int markov_prepare(struct markov *markov, const struct flow_graph *graph, const uint64_t *needed);
void markov_free(struct markov *markov);

/* The row that @edge leads to, or MARKOV_UNREACHED if it leads outside. */
static inline uint32_t markov_target(const struct markov *markov, const struct flow_edge *edge)
{
	uint32_t row = edge->to == FLOW_OUTSIDE ? MARKOV_UNREACHED : markov->row_of[edge->to];

	return markov->has_open_loops && row >= markov->row_of[edge->from] ? MARKOV_UNREACHED : row;
}

/* Takes the chance of each edge. Those of one block add up to 1. */
void markov_set_chances(struct markov *markov, const double *chances);

/* Turns @counts, by row, from the arrivals at the roots into how often each block runs. */
void markov_count(const struct markov *markov, double *counts);

/* Turns @values, by row, from what one run of each block is worth into what it is worth together
 * with all that is expected to follow it. */
void markov_value(const struct markov *markov, double *values);
