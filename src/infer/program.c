/* program.c - infers the counts of all routines, each of which is evidence about its callers.
 *
 * Routines are solved in rounds, each by itself and on all cores. A round sees of the other
 * routines only what the round before found, so the result does not depend on timing.
 */
#include "infer/program.h"

#include "base/parallel.h"

enum {
	/* How many calls deep routines without samples are followed. */
	MAX_UNSAMPLED_DEPTH = 8,
};

/* A step for the routines from `first` on. */
struct round {
	struct program *program;
	int (*step)(const struct program *program, struct routine *routine);
	size_t first;
};

static int take_step(void *context, size_t index, UNUSED unsigned worker)
{
	const struct round *round = context;

	return round->step(round->program, &round->program->routines.items[round->first + index]);
}

static int run_round(struct program *program, size_t first,
		     int (*step)(const struct program *program, struct routine *routine))
{
	return parallel_for(program->routines.count - first, take_step,
			    &(struct round){ program, step, first });
}

static struct routine *routine_at(const struct program *program, uint32_t function)
{
	if (function == FUNCTION_NONE || !program->number_of[function])
		return NULL;
	return &program->routines.items[program->number_of[function] - 1];
}

/* NULL when out of memory. */
static struct routine *add_routine(struct program *program, uint32_t head)
{
	if (!program->number_of[head]) {
		if (vec_push(&program->routines, (struct routine){ .head = head }) < 0)
			return NULL;
		program->number_of[head] = (uint32_t)program->routines.count;
	}
	return routine_at(program, head);
}

static int list_sampled(struct program *program)
{
	const struct binary *binary = program->binary;

	program->number_of = calloc(binary->functions.count + 1, sizeof(*program->number_of));
	if (!program->number_of)
		return -ENOMEM;
	vec_foreach (sample, program->samples) {
		uint32_t function = binary_function_at(binary, sample->from);
		struct routine *routine;

		if (function == FUNCTION_NONE || !sample->count)
			continue;
		routine = add_routine(program, routine_of(binary, function));
		if (!routine)
			return -ENOMEM;
		routine->samples += (double)sample->count;
	}
	return 0;
}

double program_samples_at(const struct program *program, uint64_t address)
{
	const struct trace *samples = program->samples->items;
	size_t below = count_up_to(samples, program->samples->count, from, address);

	return below && samples[below - 1].from == address ? (double)samples[below - 1].count : 0;
}

/* After these an instruction may wait for memory or for a mispredicted branch, so its samples say
 * less of how often it ran. */
static bool is_erratic(uint8_t before)
{
	return before >= OPERATION_COUNT || before == OPERATION_LOAD || before == OPERATION_SLOW ||
	       before == OPERATION_CALL;
}

/* Adds an observation of the block's steady instructions and one of its erratic ones. Returns the
 * block's samples, or -1 when out of memory. */
static double observe_block(const struct program *program, struct solver *solver, uint32_t index)
{
	const struct flow_graph *graph = &solver->graph;
	const struct flow_block *block = &graph->blocks.items[index];
	const struct trace *sample = program->samples->items,
			   *end = sample + program->samples->count;
	struct observation parts[2] = { { .block = index }, { .block = index } };
	double insns[2] = { 0 };

	sample += count_up_to(sample, program->samples->count, from,
			      flow_address(graph, block, block->start) - 1);
	for (uint32_t i = 0; i < block->insn_count; i++) {
		uint64_t address = flow_address(graph, block,
						graph->insns.items[block->first_insn + i].offset);
		uint8_t context[COST_DEPTH];
		bool part;

		model_context(graph, block, i, context);
		part = is_erratic(context[1]);
		parts[part].exposure += model_cost(context);
		insns[part]++;
		for (; sample < end && sample->from <= address; sample++)
			parts[part].seen += (double)sample->count;
	}
	for (int part = 0; part < 2; part++) {
		if (!insns[part])
			continue;
		parts[part].shape = 1 / (part ? 0.4 + 1.0 / insns[part] : 0.3 + 0.8 / insns[part]);
		parts[part].max_pull = part ? 1.5 : 2.5;
		if (vec_push(&solver->observations, parts[part]) < 0)
			return -1;
	}
	return parts[0].seen + parts[1].seen;
}

/* A layout that was made with a profile shows in branches that are seldom taken. */
static void count_one_sided(struct routine *routine)
{
	const struct flow_graph *graph = &routine->solver.graph;

	vec_foreach (block, &graph->blocks) {
		const struct flow_edge *taken = graph->edges.items + block->first_edge;
		const struct flow_block *sides[2];

		if (block->edge_count != 2 || taken[1].kind != FLOW_FALL_THROUGH ||
		    taken->to == FLOW_OUTSIDE)
			continue;
		sides[0] = block + 1;
		sides[1] = &graph->blocks.items[taken->to];
		if (sides[0]->predecessor_count == 1 && sides[1]->predecessor_count == 1 &&
		    (sides[0]->count > 0) != (sides[1]->count > 0))
			routine->one_sided[sides[1]->count > 0]++;
	}
}

/* Until the routine is solved, a block's count is its samples. */
static int read_routine(const struct program *program, struct routine *routine)
{
	struct solver *solver = &routine->solver;
	struct flow_graph *graph = &solver->graph;

	if (flow_graph_build(graph, program->binary, routine->head) < 0)
		return -ENOMEM;
	for (uint32_t i = 0; i < graph->blocks.count; i++) {
		if (graph->blocks.items[i].flags & FLOW_HAS_NO_CODE)
			continue;
		graph->blocks.items[i].count = observe_block(program, solver, i);
		if (graph->blocks.items[i].count < 0)
			return -ENOMEM;
	}
	if (graph->blocks.count == 1 &&
	    vec_push(&solver->observations,
		     (struct observation){
			     0, routine->samples,
			     MAX(routine_bytes(program->binary, routine->head) / 4.0, 1), 0, 0.5,
			     1 }) < 0)
		return -ENOMEM;
	routine->own_observations = solver->observations.count;
	count_one_sided(routine);
	vec_foreach (block, &graph->blocks)
		block->count = 0;
	return solver_prepare(solver);
}

static double judge_layout(const struct program *program)
{
	double sides[2] = { 6, 2 };

	vec_foreach (routine, &program->routines) {
		sides[0] += routine->one_sided[0];
		sides[1] += routine->one_sided[1];
	}
	return log(sides[0] / sides[1]) / 2;
}

/* A callee's samples are its callers' too: each call shows as many as one run of it does. */
static int observe_call(const struct program *program, struct routine *routine,
			const struct flow_call *call)
{
	const struct flow_graph *graph = &routine->solver.graph;
	const struct routine *callee = routine_at(program, call->callee);
	struct observation observation = { .block = call->block, .shape = 1, .max_pull = 0.5 };

	if (call->callee == FUNCTION_NONE || callee == routine ||
	    (call->edge != FLOW_OUTSIDE && graph->blocks.items[call->block].edge_count > 1))
		return 0;
	if (!callee || !callee->samples) {
		observation.exposure =
			MIN(program->binary->functions.items[call->callee].size, 64) * 0.25;
		observation.shape = 1;
	} else if (callee->entries > 0) {
		observation.seen = callee->samples;
		observation.exposure = callee->samples / callee->entries;
		observation.others = MAX(callee->calls - flow_call_count(graph, call), 0);
	} else {
		return 0;
	}
	return vec_push(&routine->solver.observations, observation);
}

static int solve_routine(const struct program *program, struct routine *routine)
{
	struct solver *solver = &routine->solver;

	solver->observations.count = routine->own_observations;
	vec_foreach (call, &solver->graph.calls)
		if (observe_call(program, routine, call) < 0)
			return -ENOMEM;
	/* Calls through pointers are unknown, so it may well be entered more often than that. */
	if (routine->calls > 0 &&
	    vec_push(&solver->observations,
		     (struct observation){ 0, 2, 2 / routine->calls, 0, 0.3, 100 }) < 0)
		return -ENOMEM;
	return solver_run(solver);
}

static int start_routine(const struct program *program, struct routine *routine)
{
	model_set_priors(&routine->solver, program->layout);
	return solve_routine(program, routine);
}

static void count_calls(struct program *program)
{
	vec_foreach (routine, &program->routines) {
		routine->entries = routine->solver.graph.blocks.items->count;
		routine->calls = 0;
	}
	vec_foreach (routine, &program->routines) {
		vec_foreach (call, &routine->solver.graph.calls) {
			struct routine *callee = routine_at(program, call->callee);

			if (callee)
				callee->calls += flow_call_count(&routine->solver.graph, call);
		}
	}
}

int program_solve(struct program *program)
{
	if (list_sampled(program) < 0 || run_round(program, 0, read_routine) < 0)
		return -ENOMEM;
	program->layout = judge_layout(program);
	if (run_round(program, 0, start_routine) < 0)
		return -ENOMEM;
	for (int i = 0; i < 2; i++) {
		count_calls(program);
		if (run_round(program, 0, solve_routine) < 0)
			return -ENOMEM;
	}
	count_calls(program);
	return 0;
}

void program_free(struct program *program)
{
	vec_foreach (routine, &program->routines) {
		solver_free(&routine->solver);
		vec_free(&routine->traces);
	}
	vec_free(&program->routines);
	free(program->number_of);
}

static int finish_sampled(const struct program *program, struct routine *routine)
{
	if (review_odds(&routine->solver) < 0 || solve_routine(program, routine) < 0)
		return -ENOMEM;
	return 0;
}

/* A routine without samples runs as often as it is called, along the ways that draw the fewest. */
static int finish_unsampled(const struct program *program, struct routine *routine)
{
	struct flow_graph *graph = &routine->solver.graph;
	double scale;

	if (read_routine(program, routine) < 0)
		return -ENOMEM;
	graph->blocks.items->arrivals = routine->calls;
	if (start_routine(program, routine) < 0)
		return -ENOMEM;
	scale = routine->calls / graph->blocks.items->count;
	vec_foreach (block, &graph->blocks)
		block->count *= scale;
	vec_foreach (edge, &graph->edges)
		edge->count *= scale;
	return 0;
}

static int round_routine(UNUSED const struct program *program, struct routine *routine)
{
	routine_round(routine);
	return 0;
}

static int write_routine(UNUSED const struct program *program, struct routine *routine)
{
	return routine_write(routine);
}

/* Adds the routines that those from @first on call, and that are not known yet. */
static int add_callees(struct program *program, size_t first)
{
	const struct binary *binary = program->binary;
	size_t end = program->routines.count;

	for (size_t i = first; i < end; i++) {
		const struct flow_graph graph = program->routines.items[i].solver.graph;

		vec_foreach (call, &graph.calls) {
			double count = flow_call_count(&graph, call);
			struct routine *callee;

			if (count == 0 || call->callee == FUNCTION_NONE ||
			    routine_of(binary, call->callee) != call->callee ||
			    program->number_of[call->callee] - 1 < end)
				continue;
			callee = add_routine(program, call->callee);
			if (!callee)
				return -ENOMEM;
			callee->calls += count;
		}
	}
	return 0;
}

static int follow_calls(struct program *program)
{
	size_t first = 0;

	for (int depth = 0;; depth++) {
		size_t end = program->routines.count;

		if (run_round(program, first, round_routine) < 0)
			return -ENOMEM;
		if (depth == MAX_UNSAMPLED_DEPTH)
			return 0;
		if (add_callees(program, first) < 0 ||
		    run_round(program, end, finish_unsampled) < 0)
			return -ENOMEM;
		first = end;
	}
}

static int gather_traces(struct program *program, struct trace_list *out)
{
	count_calls(program);
	if (run_round(program, 0, write_routine) < 0)
		return -ENOMEM;
	vec_foreach (routine, &program->routines) {
		if (vec_reserve(out, routine->traces.count) < 0)
			return -ENOMEM;
		vec_foreach (trace, &routine->traces)
			out->items[out->count++] = *trace;
	}
	return trace_list_normalize(out);
}

int infer_branches(const struct binary *binary, const struct trace_list *samples,
		   const struct trace_list *outcomes, struct trace_list *out)
{
	struct program program = { .binary = binary, .samples = samples, .outcomes = outcomes };
	int ret = 0;

	if (program_solve(&program) < 0 || run_round(&program, 0, finish_sampled) < 0 ||
	    follow_calls(&program) < 0 || gather_traces(&program, out) < 0) {
		vec_free(out);
		ret = -ENOMEM;
	}
	program_free(&program);
	return ret;
}
