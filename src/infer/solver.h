/* solver.h - the most probable counts of one routine, given what was observed of its blocks.
 *
 * The unknowns are the odds of each branch and how often the routine is entered. All counts follow
 * from those (infer/markov.h), so they always conserve flow. Each edge has a prior for its odds,
 * and each observation says how much was seen of a block, and how much one run of it would show.
 * L-BFGS finds the odds that suit both best. Where nothing was observed, they stay at the prior.
 *
 * Threads: one at a time for each solver.
 */
#pragma once

#include "infer/markov.h"

/* `seen` is taken from a negative binomial distribution: it has a Poisson's noise where it is
 * small, and where it is large it still differs from its mean by a factor. */
struct observation {
	uint32_t block;
	double seen;
	double exposure; /* the mean of `seen` for each run of the block */
	double others;	 /* runs of other code that `seen` includes */
	double shape;	 /* 1 over the squared relative error that is left when `seen` is large */
	/* The most that it pulls the count's logarithm upwards. A cache miss makes a block look a
	 * hundred times hotter, but nothing makes it look that much colder. */
	double max_pull;
};

/* The chances of a block's edges are in proportion to the exponentials of their scores. */
struct edge_odds {
	double prior;	  /* the score that is expected */
	double precision; /* 1 over the variance of the score around that */
	double score;	  /* where the search starts, and its result */
	double seen;	  /* how often the branch was seen to go this way */
};

struct solver {
	struct flow_graph graph;
	struct markov markov;
	struct edge_odds *odds; /* by edge */
	VEC(struct observation) observations;
};

/*
 * Takes a solver whose graph is built and whose observations, so far, name every block that is
 * known to have run. It gives all edges equal odds. 0 or -ENOMEM; free the solver either way.
 */
int solver_prepare(struct solver *solver);
void solver_free(struct solver *solver);

/* Sets the scores, and the counts and arrivals in the graph. It may be called again with other
 * priors and observations, and then starts from its last result. 0 or -ENOMEM. */
int solver_run(struct solver *solver);
