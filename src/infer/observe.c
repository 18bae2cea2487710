/* observe.c - a routine's samples, outcomes and calls as evidence for the solver. */
#include "infer/inference.h"

/* The squared relative error of a block's samples, beyond their noise, is a part for the block plus
 * one that averages out over its instructions. */
#define STEADY_BLOCK_VARIANCE 0.3
#define STEADY_INSN_VARIANCE 0.8
#define STEADY_MAX_PULL 2.5
#define ERRATIC_BLOCK_VARIANCE 0.6
#define ERRATIC_INSN_VARIANCE 1.5
#define ERRATIC_MAX_PULL 1.5

/* A sample is likelier where a branch is mispredicted, so outcomes are not a fair draw, and any
 * number of them count as no more than this. */
#define MAX_OUTCOMES 30.0

/* Of what a callee's samples say of one call. It pulls weakly, since pointers may call it too. */
#define CALL_SHAPE 1.0
#define CALL_MAX_PULL 0.5
/* A function is taken to run an instruction for each this many of its first bytes. */
#define BYTES_PER_INSN 4.0
#define SURELY_RUN_BYTES 64

/* What the callers' counts say of a routine's entries, as if they were samples. */
#define ENTRY_SAMPLES 2.0
#define ENTRY_SHAPE 0.7

/* The part of a normal list whose `from` is at or after @address. */
static const struct trace *first_from(const struct trace_list *list, uint64_t address)
{
	return list->items + count_up_to(list->items, list->count, from, address - 1);
}

#define traces_up_to(trace, list, address) \
	for (; (trace) < (list)->items + (list)->count && (trace)->from <= (address); (trace)++)

/* After these an instruction may wait for memory or for a mispredicted branch, so its samples say
 * less of how often it ran. */
static bool is_erratic(uint8_t before)
{
	return before >= OPERATION_COUNT || before == OPERATION_LOAD || before == OPERATION_SLOW ||
	       before == OPERATION_CALL;
}

/* Adds an observation of the block's steady instructions and one of its erratic ones. */
static int observe_block(const struct inference *inference, struct routine *routine, uint32_t index)
{
	const struct flow_graph *graph = &routine->solver.graph;
	const struct flow_block *block = &graph->blocks.items[index];
	const struct trace *sample =
		first_from(inference->samples, flow_address(graph, block, block->start));
	struct observation steady = { .block = index, .max_pull = STEADY_MAX_PULL };
	struct observation erratic = { .block = index, .max_pull = ERRATIC_MAX_PULL };
	double erratic_insns = 0;

	for (uint32_t i = 0; i < block->insn_count; i++) {
		uint32_t offset = graph->insns.items[block->first_insn + i].offset;
		uint8_t context[COST_DEPTH];
		struct observation *part;

		model_context(graph, block, i, context);
		part = is_erratic(context[1]) ? &erratic : &steady;
		part->exposure += model_cost(context);
		erratic_insns += part == &erratic;
		traces_up_to (sample, inference->samples, flow_address(graph, block, offset))
			part->seen += (double)sample->count;
	}
	if (steady.seen + erratic.seen > 0)
		bitmap_add(routine->live, index);
	erratic.shape = 1 / (ERRATIC_BLOCK_VARIANCE + ERRATIC_INSN_VARIANCE / erratic_insns);
	if (vec_push(&routine->solver.observations, erratic) < 0)
		return -ENOMEM;
	if (block->insn_count == erratic_insns)
		return 0;
	steady.shape = 1 / (STEADY_BLOCK_VARIANCE +
			    STEADY_INSN_VARIANCE / (block->insn_count - erratic_insns));
	return vec_push(&routine->solver.observations, steady);
}

static double least_insns(const struct inference *inference, uint32_t function)
{
	return MIN(inference->binary->functions.items[function].size + 1, SURELY_RUN_BYTES) /
	       BYTES_PER_INSN;
}

int observe_samples(const struct inference *inference, struct routine *routine)
{
	struct solver *solver = &routine->solver;
	struct observation whole = {
		0, routine->samples, least_insns(inference, routine->head), 0, 1, 1
	};

	/* Code that cannot be cut into blocks has only its calls to infer. */
	if (solver->graph.blocks.count == 1)
		return vec_push(&solver->observations, whole);
	for (uint32_t i = 0; i < solver->graph.blocks.count; i++)
		if (!(solver->graph.blocks.items[i].flags & FLOW_HAS_NO_CODE) &&
		    observe_block(inference, routine, i) < 0)
			return -ENOMEM;
	return 0;
}

/* The edge out of @block, or out of its dispatch block, that an @outcome of its branch took. */
static const struct flow_edge *edge_of(const struct flow_graph *graph,
				       const struct flow_block *block, const struct trace *outcome)
{
	const struct flow_edge *first = graph->edges.items + block->first_edge;
	const struct function *function = &graph->binary->functions.items[block->function];

	if (first->kind == FLOW_CONDITIONAL && block->edge_count == 2)
		return first + (outcome->to !=
				function_decode(graph->binary, function, first->offset).target);
	if (first->kind != FLOW_DISPATCH)
		return NULL;
	flow_edge_foreach (edge, graph, &graph->blocks.items[first->to]) {
		const struct flow_block *to =
			edge->to == FLOW_OUTSIDE ? NULL : &graph->blocks.items[edge->to];

		if (to && flow_address(graph, to, to->start) == outcome->to)
			return edge;
	}
	return NULL;
}

/* An indirect call or tail call, which went to the start of a function. */
static int add_indirect_call(const struct inference *inference, struct flow_graph *graph,
			     uint32_t index, const struct trace *outcome)
{
	const struct flow_block *block = &graph->blocks.items[index];
	const struct function *functions = inference->binary->functions.items;
	uint32_t offset = (uint32_t)(outcome->from - functions[block->function].address);
	uint32_t callee = binary_function_at(inference->binary, outcome->to);
	enum insn_kind kind =
		function_decode(inference->binary, &functions[block->function], offset).kind;
	const struct trace *other = first_from(inference->outcomes, outcome->from);
	double total = 0;

	if (callee == FUNCTION_NONE || functions[callee].address != outcome->to ||
	    routine_of(inference->binary, callee) != callee || kind != INSN_INDIRECT_CALL)
		return 0;
	traces_up_to (other, inference->outcomes, outcome->from)
		total += (double)other->count;
	return vec_push(&graph->calls,
			(struct flow_call){ index, offset, FLOW_OUTSIDE, callee, outcome->to,
					    (double)outcome->count / total });
}

static int observe_block_outcomes(const struct inference *inference, struct routine *routine,
				  uint32_t index)
{
	struct flow_graph *graph = &routine->solver.graph;
	const struct flow_block *block = &graph->blocks.items[index];
	const struct trace *outcome =
		first_from(inference->outcomes, flow_address(graph, block, block->start));
	uint64_t branch =
		block->edge_count
			? flow_address(graph, block, graph->edges.items[block->first_edge].offset)
			: 0;

	traces_up_to (outcome, inference->outcomes, flow_address(graph, block, block->last)) {
		const struct flow_edge *edge =
			outcome->from == branch ? edge_of(graph, block, outcome) : NULL;

		if (!outcome->count)
			continue;
		if (!edge && add_indirect_call(inference, graph, index, outcome) < 0)
			return -ENOMEM;
		if (!edge)
			continue;
		routine->solver.odds[edge - graph->edges.items].seen += (double)outcome->count;
		bitmap_add(routine->live, edge->to == FLOW_OUTSIDE ? index : edge->to);
	}
	return 0;
}

int observe_outcomes(const struct inference *inference, struct routine *routine)
{
	const struct flow_graph *graph = &routine->solver.graph;

	if (!inference->outcomes || !inference->outcomes->count)
		return 0;
	for (uint32_t i = 0; i < graph->blocks.count; i++)
		if (!(graph->blocks.items[i].flags & FLOW_HAS_NO_CODE) &&
		    observe_block_outcomes(inference, routine, i) < 0)
			return -ENOMEM;
	vec_foreach (block, &graph->blocks) {
		struct edge_odds *odds = routine->solver.odds + block->first_edge;
		double total = 0, most = MAX_OUTCOMES * block->edge_count / 2;

		for (uint32_t i = 0; i < block->edge_count; i++)
			total += odds[i].seen;
		for (uint32_t i = 0; i < block->edge_count; i++)
			odds[i].seen *= most / (most + total);
	}
	return 0;
}

void observe_entries(struct routine *routine)
{
	const struct solver *solver = &routine->solver;

	routine->entries = solver->graph.blocks.items->count;
	routine->call_samples = routine->call_exposure = 0;
	for (size_t i = 0; routine->entries > 0 && i < routine->own_observations; i++) {
		const struct observation *observation = &solver->observations.items[i];
		double runs =
			solver->graph.blocks.items[observation->block].count / routine->entries;

		routine->call_samples += observation->seen / MAX(runs, 1);
		routine->call_exposure += observation->exposure * MIN(runs, 1);
	}
}

/* A callee's samples are its callers' too: each call shows as many as one run of it does. */
static int observe_call(const struct inference *inference, struct routine *routine,
			const struct flow_call *call)
{
	const struct flow_graph *graph = &routine->solver.graph;
	const struct routine *callee = inference_routine(inference, call->callee);
	struct observation observation = { .block = call->block,
					   .shape = CALL_SHAPE,
					   .max_pull = CALL_MAX_PULL };

	if (call->callee == FUNCTION_NONE || callee == routine || call->share < 1 ||
	    (call->edge != FLOW_OUTSIDE && graph->blocks.items[call->block].edge_count > 1))
		return 0;
	if (!callee || callee->samples == 0) {
		observation.exposure = least_insns(inference, call->callee);
	} else {
		observation.seen = callee->call_samples;
		observation.exposure = callee->call_exposure;
		observation.others = MAX(callee->calls - flow_call_count(graph, call), 0);
	}
	return observation.exposure > 0 ? vec_push(&routine->solver.observations, observation) : 0;
}

int observe_calls(const struct inference *inference, struct routine *routine)
{
	struct solver *solver = &routine->solver;
	/* Pointers may call it as well, so more entries than calls cost little, and fewer much. */
	struct observation entries = { .seen = ENTRY_SAMPLES,
				       .shape = ENTRY_SHAPE,
				       .max_pull = ENTRY_SAMPLES };

	solver->observations.count = routine->own_observations;
	vec_foreach (call, &solver->graph.calls)
		if (observe_call(inference, routine, call) < 0)
			return -ENOMEM;
	if (routine->calls <= 0)
		return 0;
	entries.exposure = ENTRY_SAMPLES / routine->calls;
	return vec_push(&solver->observations, entries);
}
