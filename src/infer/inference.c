/* inference.c - infers the counts of all routines, each of which is evidence about its callers.
 *
 * Routines are solved in rounds, each by itself and on all cores. A round sees of the other
 * routines only what the round before found, so the result does not depend on timing.
 */
#include "infer/inference.h"

#include "base/parallel.h"

enum {
	ROUNDS = 2,
	/* How many calls deep routines without samples are followed. */
	MAX_UNSAMPLED_DEPTH = 8,
};

/* See judge_layout(). The first round starts halfway between a guessed and a good layout. */
#define FIRST_LAYOUT 0.6
#define TRUSTED_TAKEN 1.0
#define TRUSTED_NOT_TAKEN 7.0
#define MIN_JUDGED_RUNS 0.05

/* A call that explains less of a routine's entries than this is no likelier than a pointer. */
#define MIN_CALL_SHARE 1e-4

/* A block that runs this often draws about a sample for each of its instructions. */
#define MAX_UNSAMPLED_RUNS 1.0

/* A step for the routines from `first` on. */
struct round {
	struct inference *inference;
	int (*step)(const struct inference *inference, struct routine *routine);
	size_t first;
};

static int take_step(void *context, size_t index, UNUSED unsigned worker)
{
	const struct round *round = context;

	return round->step(round->inference,
			   &round->inference->routines.items[round->first + index]);
}

static int run_round(struct inference *inference, size_t first,
		     int (*step)(const struct inference *inference, struct routine *routine))
{
	return parallel_for(inference->routines.count - first, take_step,
			    &(struct round){ inference, step, first });
}

/* NULL when out of memory. */
static struct routine *add_routine(struct inference *inference, uint32_t head)
{
	if (!inference->number_of[head]) {
		if (vec_push(&inference->routines, (struct routine){ .head = head }) < 0)
			return NULL;
		inference->number_of[head] = (uint32_t)inference->routines.count;
	}
	return inference_routine(inference, head);
}

static int list_sampled(struct inference *inference)
{
	const struct binary *binary = inference->binary;

	inference->number_of = calloc(binary->functions.count + 1, sizeof(*inference->number_of));
	if (!inference->number_of)
		return -ENOMEM;
	vec_foreach (sample, inference->samples) {
		uint32_t function = binary_function_at(binary, sample->from);
		struct routine *routine;

		if (function == FUNCTION_NONE || !sample->count)
			continue;
		routine = add_routine(inference, routine_of(binary, function));
		if (!routine)
			return -ENOMEM;
		routine->samples += (double)sample->count;
	}
	return 0;
}

static int read_routine(const struct inference *inference, struct routine *routine)
{
	struct solver *solver = &routine->solver;

	if (flow_graph_build(&solver->graph, inference->binary, routine->head) < 0)
		return -ENOMEM;
	routine->live = bitmap_new(solver->graph.blocks.count);
	if (!routine->live || observe_samples(inference, routine) < 0 || solver_prepare(solver) < 0)
		return -ENOMEM;
	routine->own_observations = solver->observations.count;
	return observe_outcomes(inference, routine);
}

/* A layout that was made with a profile shows in forward branches that are seldom taken. The count
 * starts from a few such branches, so that thin evidence trusts the layout. */
static double judge_layout(const struct inference *inference)
{
	double ways[2] = { TRUSTED_TAKEN, TRUSTED_NOT_TAKEN };

	vec_foreach (routine, &inference->routines) {
		const struct flow_graph *graph = &routine->solver.graph;

		vec_foreach (block, &graph->blocks) {
			const struct flow_edge *taken = graph->edges.items + block->first_edge;

			if (block->count < MIN_JUDGED_RUNS || !flow_block_branches(block) ||
			    taken->to <= taken->from)
				continue;
			for (int way = 0; way < 2; way++)
				ways[way] += taken[way].count / sqrt(block->count);
		}
	}
	return log(ways[1] / ways[0]) / 2;
}

static int solve_routine(const struct inference *inference, struct routine *routine)
{
	return observe_calls(inference, routine) < 0 ? -ENOMEM : solver_run(&routine->solver);
}

static int start_routine(const struct inference *inference, struct routine *routine)
{
	model_set_priors(&routine->solver, inference->layout);
	return solve_routine(inference, routine);
}

static void count_calls(struct inference *inference)
{
	vec_foreach (routine, &inference->routines) {
		observe_entries(routine);
		routine->calls = 0;
	}
	vec_foreach (routine, &inference->routines) {
		vec_foreach (call, &routine->solver.graph.calls) {
			struct routine *callee = inference_routine(inference, call->callee);

			if (callee)
				callee->calls += flow_call_count(&routine->solver.graph, call);
		}
	}
}

int inference_solve(struct inference *inference)
{
	if (list_sampled(inference) < 0 || run_round(inference, 0, read_routine) < 0)
		return -ENOMEM;
	inference->layout = FIRST_LAYOUT;
	for (int i = 0; i < ROUNDS; i++) {
		if (run_round(inference, 0, start_routine) < 0)
			return -ENOMEM;
		count_calls(inference);
		inference->layout = judge_layout(inference);
	}
	return 0;
}

void inference_free(struct inference *inference)
{
	vec_foreach (routine, &inference->routines) {
		solver_free(&routine->solver);
		vec_free(&routine->traces);
		free(routine->live);
	}
	vec_free(&inference->routines);
	free(inference->number_of);
}

static int finish_sampled(const struct inference *inference, struct routine *routine)
{
	if (review_odds(&routine->solver, inference->layout) < 0 ||
	    solve_routine(inference, routine) < 0)
		return -ENOMEM;
	return 0;
}

/* A routine without samples runs as often as it is called, along the ways that draw the fewest.
 * Its loops may multiply that only as far as could have gone unseen. */
static int finish_unsampled(const struct inference *inference, struct routine *routine)
{
	struct flow_graph *graph = &routine->solver.graph;
	double scale, most = 0;

	if (read_routine(inference, routine) < 0)
		return -ENOMEM;
	graph->blocks.items->arrivals = routine->calls;
	if (start_routine(inference, routine) < 0)
		return -ENOMEM;
	vec_foreach (block, &graph->blocks)
		most = MAX(most, block->count);
	scale = MIN(routine->calls / graph->blocks.items->count,
		    MAX(routine->calls, MAX_UNSAMPLED_RUNS) / most);
	vec_foreach (block, &graph->blocks)
		block->count *= scale;
	vec_foreach (edge, &graph->edges)
		edge->count *= scale;
	return 0;
}

static int round_routine(UNUSED const struct inference *inference, struct routine *routine)
{
	return routine_round(routine);
}

/* Adds the routines that those from @first on call, and that are not known yet. */
static int add_callees(struct inference *inference, size_t first)
{
	const struct binary *binary = inference->binary;
	size_t end = inference->routines.count;

	for (size_t i = first; i < end; i++) {
		const struct flow_graph graph = inference->routines.items[i].solver.graph;

		vec_foreach (call, &graph.calls) {
			double count = flow_call_count(&graph, call);
			struct routine *callee;

			if (count == 0 || call->callee == FUNCTION_NONE ||
			    routine_of(binary, call->callee) != call->callee ||
			    inference->number_of[call->callee] - 1 < end)
				continue;
			callee = add_routine(inference, call->callee);
			if (!callee)
				return -ENOMEM;
			callee->calls += count;
		}
	}
	return 0;
}

/* Whatever has samples was called, so a site that makes most of its calls has run. */
static void keep_busiest_calls(struct inference *inference)
{
	vec_foreach (routine, &inference->routines) {
		vec_foreach (call, &routine->solver.graph.calls) {
			struct routine *callee = inference_routine(inference, call->callee);
			double count = flow_call_count(&routine->solver.graph, call);

			if (callee && callee != routine &&
			    count > MAX(callee->calls / 2, MIN_CALL_SHARE * callee->entries))
				bitmap_add(routine->live, call->block);
		}
	}
}

static int follow_calls(struct inference *inference)
{
	size_t first = 0;

	count_calls(inference);
	keep_busiest_calls(inference);
	for (int depth = 0;; depth++) {
		size_t end = inference->routines.count;

		if (run_round(inference, first, round_routine) < 0)
			return -ENOMEM;
		if (depth == MAX_UNSAMPLED_DEPTH)
			return 0;
		if (add_callees(inference, first) < 0 ||
		    run_round(inference, end, finish_unsampled) < 0)
			return -ENOMEM;
		first = end;
	}
}

static int gather_traces(struct inference *inference, struct trace_list *out)
{
	count_calls(inference);
	if (run_round(inference, 0, routine_write) < 0)
		return -ENOMEM;
	vec_foreach (routine, &inference->routines)
		if (vec_append(out, &routine->traces) < 0)
			return -ENOMEM;
	return trace_list_normalize(out);
}

int infer_branches(const struct binary *binary, const struct trace_list *samples,
		   const struct trace_list *outcomes, bool is_for_layout, struct trace_list *out)
{
	struct inference inference = { .binary = binary,
				       .samples = samples,
				       .outcomes = outcomes,
				       .is_for_layout = is_for_layout };
	int ret = 0;

	if (inference_solve(&inference) < 0 || run_round(&inference, 0, finish_sampled) < 0 ||
	    follow_calls(&inference) < 0 || gather_traces(&inference, out) < 0) {
		vec_free(out);
		ret = -ENOMEM;
	}
	inference_free(&inference);
	return ret;
}
