/* inference.h - the steps of infer_branches(), which tools/inference-facts also looks between. */
#pragma once

#include "infer/infer.h"
#include "infer/model.h"

/* A routine that has samples, or that such a one calls. */
struct routine {
	uint32_t head;
	struct solver solver;
	size_t own_observations; /* those of its samples; those of its calls follow */
	double samples;
	uint64_t *live; /* a bitmap of the blocks that were seen to run, until it is rounded */
	/* As of the last round. */
	double entries; /* by its own counts */
	/* Its samples, and those that one call draws, with a loop counted as one turn: how often
	 * loops turn is too uncertain to tell the calls by. */
	double call_samples, call_exposure;
	double calls; /* by those of its callers */
	struct trace_list traces;
};

struct inference {
	const struct binary *binary;
	const struct trace_list *samples;
	const struct trace_list *outcomes; /* or NULL */
	bool is_for_layout;
	VEC(struct routine) routines;
	uint32_t *number_of; /* by function: 1 + the index of the routine that it heads; or 0 */
	double layout;	     /* see model_traits() */
};

/* Fills in an inference that has its binary and samples with the counts of every sampled routine.
 * 0 or -ENOMEM; free it either way. */
int inference_solve(struct inference *inference);
void inference_free(struct inference *inference);

/* The routine that @function heads, or NULL. */
static inline struct routine *inference_routine(const struct inference *inference,
						uint32_t function)
{
	if (function == FUNCTION_NONE || !inference->number_of[function])
		return NULL;
	return &inference->routines.items[inference->number_of[function] - 1];
}

/* observe.c: the first takes a routine with its graph, and the others one with a prepared solver.
 * observe_calls() replaces what it added before. 0 or -ENOMEM. */
int observe_samples(const struct inference *inference, struct routine *routine);
int observe_outcomes(const struct inference *inference, struct routine *routine);
int observe_calls(const struct inference *inference, struct routine *routine);

/* Notes what a solved routine can tell its callers. */
void observe_entries(struct routine *routine);

/* review.c: what the counts say of each edge. @signs has SIGN_COUNT for each. 0 or -ENOMEM. */
int review_signs(const struct solver *solver, float *signs);

/* The inputs of the review of @edge, whose block has one @other. */
void review_inputs(const struct solver *solver, double layout, const float *signs, size_t edge,
		   size_t other, float inputs[REVIEW_INPUTS]);

/* Replaces the priors of a solved routine by firm ones that follow from its counts. */
int review_odds(struct solver *solver, double layout);

/* rounding.c: takes the count from code that most probably never runs. 0 or -ENOMEM. */
int routine_round(struct routine *routine);

/* traces.c: writes the rounded counts as the routine's traces. 0 or -ENOMEM. */
int routine_write(const struct inference *inference, struct routine *routine);
