/* program.h - the steps of infer_branches(), which tools/inference-facts also looks between. */
#pragma once

#include "infer/infer.h"
#include "infer/model.h"

/* A routine that has samples, or that such a one calls. */
struct routine {
	uint32_t head;
	struct solver solver;
	size_t own_observations; /* those of its samples; those of its calls follow */
	double samples;
	/* Branches of which only one side has samples: those that fall through, and those taken. */
	unsigned one_sided[2];
	/* As of the last round. */
	double entries; /* by its own counts */
	double calls;	/* by those of its callers */
	struct trace_list traces;
};

struct program {
	const struct binary *binary;
	const struct trace_list *samples;
	const struct trace_list *outcomes; /* or NULL */
	VEC(struct routine) routines;
	uint32_t *number_of; /* by function: 1 + the index of the routine that it heads; or 0 */
	double layout;	     /* see model_traits() */
};

/* Fills in a program that has its binary and samples with the counts of every sampled routine.
 * 0 or -ENOMEM; free it either way. */
int program_solve(struct program *program);
void program_free(struct program *program);

/* The samples at an address. */
double program_samples_at(const struct program *program, uint64_t address);

/* review.c: what the counts say of each edge. @signs has SIGN_COUNT for each. 0 or -ENOMEM. */
int review_signs(const struct solver *solver, float *signs);

/* The inputs of the review of @edge, whose block has one @other. */
void review_inputs(const struct solver *solver, const float *signs, size_t edge, size_t other,
		   float inputs[REVIEW_INPUTS]);

/* Replaces the priors of a solved routine by firm ones that follow from its counts. */
int review_odds(struct solver *solver);

/* traces.c: rounds the routine's counts, with none for code that most probably never runs. */
void routine_round(struct routine *routine);

/* Writes the rounded counts as its traces. 0 or -ENOMEM. */
int routine_write(struct routine *routine);
