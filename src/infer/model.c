#include "infer/model.h"

/* The traits give a branch's mean odds. Its most probable odds are more one-sided than those. */
#define SHARPNESS 1.5
#define BRANCH_PRECISION 0.3
#define CASE_PRECISION 0.1

static void describe_answer(const struct flow_block *from, bool is_taken, float *traits)
{
	static const uint8_t equalities[COMPARISON_COUNT] = {
		[COMPARISON_NONE] = TRAIT_IS_ZERO,	   [COMPARISON_ZERO] = TRAIT_IS_ZERO,
		[COMPARISON_NULL] = TRAIT_IS_NULL,	   [COMPARISON_MASK] = TRAIT_HAS_NO_BIT,
		[COMPARISON_CONSTANT] = TRAIT_IS_CONSTANT, [COMPARISON_VALUE] = TRAIT_IS_EQUAL,
	};

	if (is_taken == from->is_taken_on_no || from->question == QUESTION_OTHER)
		return;
	if (from->question == QUESTION_EQUAL)
		traits[equalities[from->comparison]] = 1;
	else if (from->comparison == COMPARISON_CONSTANT)
		traits[TRAIT_BELOW_CONSTANT] = 1;
	else if (from->comparison == COMPARISON_VALUE)
		traits[TRAIT_BELOW_VALUE] = 1;
	else
		traits[TRAIT_IS_NEGATIVE] = 1;
}

/* For a block that only this edge leads to. */
static void describe_code(const struct flow_graph *graph, const struct flow_block *to,
			  float *traits)
{
	const struct flow_edge *onward = graph->edges.items + to->first_edge;

	traits[TRAIT_CALLS] = to->call_count || (to->flags & FLOW_CALLS_INDIRECTLY);
	for (uint32_t i = to->first_call; i < to->first_call + to->call_count; i++) {
		uint32_t callee = graph->calls.items[i].callee;

		if (callee != FUNCTION_NONE &&
		    function_is_plt(&graph->binary->functions.items[callee]))
			traits[TRAIT_CALLS_LIBRARY] = 1;
	}
	traits[TRAIT_STORES] = (to->flags & FLOW_STORES) != 0;
	traits[TRAIT_SIZE] = logf(1 + (float)to->insn_count) / 2;
	traits[TRAIT_BRANCHES_AGAIN] = to->edge_count == 2;
	if (to->edge_count == 1 && onward->kind == FLOW_JUMP)
		traits[onward->to < onward->from ? TRAIT_JUMPS_BACK : TRAIT_JUMPS_AHEAD] = 1;
	traits[TRAIT_DISPATCHES] = to->edge_count == 1 && onward->kind == FLOW_DISPATCH;
}

static void describe_loops(const struct markov *markov, const struct flow_edge *edge, float *traits)
{
	const struct markov_row *from = &markov->rows.items[markov->row_of[edge->from]];
	const struct markov_row *to = &markov->rows.items[markov->row_of[edge->to]];

	traits[TRAIT_CLOSES_LOOP] = to >= from;
	traits[TRAIT_LEAVES_LOOP] = to->loop_depth < from->loop_depth;
	traits[TRAIT_ENTERS_LOOP] = to->loop_depth > from->loop_depth;
}

void model_traits(const struct solver *solver, const struct flow_edge *edge, double layout,
		  float traits[TRAIT_COUNT])
{
	const struct flow_graph *graph = &solver->graph;
	const struct flow_block *from = &graph->blocks.items[edge->from], *to;
	bool is_taken = edge->kind == FLOW_CONDITIONAL || edge->kind == FLOW_JUMP;

	memset(traits, 0, TRAIT_COUNT * sizeof(*traits));
	if (!(from->flags & FLOW_HAS_NO_CODE))
		describe_answer(from, edge->kind == FLOW_CONDITIONAL, traits);
	traits[TRAIT_TAKEN] = edge->kind == FLOW_CONDITIONAL;
	traits[TRAIT_TAKEN_IN_GOOD_LAYOUT] = traits[TRAIT_TAKEN] * (float)layout;
	if (edge->to == FLOW_OUTSIDE) {
		traits[TRAIT_TAIL_CALL] = 1;
		return;
	}
	to = &graph->blocks.items[edge->to];
	traits[TRAIT_BACKWARD] = is_taken && edge->to <= edge->from;
	traits[TRAIT_BACKWARD_IN_GOOD_LAYOUT] = traits[TRAIT_BACKWARD] * (float)layout;
	if (is_taken)
		traits[TRAIT_FAR] = logf(1 + fabsf((float)edge->to - (float)edge->from)) / 4;
	traits[TRAIT_TO_FRAGMENT] = (to->flags & ~from->flags & FLOW_IN_FRAGMENT) != 0;
	traits[TRAIT_DIES] = (to->flags & FLOW_DIES) != 0;
	traits[TRAIT_RETURNS] = (to->flags & FLOW_RETURNS) != 0;
	traits[TRAIT_JOINS] = to->predecessor_count > 1;
	describe_loops(&solver->markov, edge, traits);
	if (to->predecessor_count == 1)
		describe_code(graph, to, traits);
}

void model_set_priors(struct solver *solver, double layout)
{
	vec_foreach (row, &solver->markov.rows) {
		const struct flow_block *block = &solver->graph.blocks.items[row->block];

		if (block->edge_count < 2)
			continue;
		flow_edge_foreach (edge, &solver->graph, block) {
			struct edge_odds *odds = &solver->odds[edge - solver->graph.edges.items];
			float traits[TRAIT_COUNT];
			double score = 0;

			model_traits(solver, edge, layout, traits);
			for (int i = 0; i < TRAIT_COUNT; i++)
				score += model.traits[i] * traits[i];
			/* What an earlier search found stays the place to start from. */
			odds->score += SHARPNESS * score - odds->prior;
			odds->prior = SHARPNESS * score;
			odds->precision =
				block->flags & FLOW_HAS_NO_CODE ? CASE_PRECISION : BRANCH_PRECISION;
		}
	}
}

static uint8_t start_of(const struct flow_graph *graph, const struct flow_block *block)
{
	if (block == graph->blocks.items + 1)
		return AFTER_ENTRY;
	if (block->ways_in & (1 << FLOW_CASE | 1 << FLOW_ASSUMED))
		return AFTER_DISPATCH;
	if ((block->ways_in & 1 << FLOW_CONDITIONAL) || block[-1].edge_count > 1)
		return AFTER_BRANCH;
	return AFTER_STEP;
}

void model_context(const struct flow_graph *graph, const struct flow_block *block, uint32_t index,
		   uint8_t context[COST_DEPTH])
{
	const struct flow_insn *insn = &graph->insns.items[block->first_insn + index];

	for (uint32_t back = 0; back < COST_DEPTH; back++)
		context[back] = back <= index ? (insn - back)->operation : start_of(graph, block);
}

double model_cost(const uint8_t context[COST_DEPTH])
{
	float sum = 0;

	for (int back = 0; back < COST_DEPTH; back++)
		sum += model.costs[back][context[back]];
	return expf(sum);
}
