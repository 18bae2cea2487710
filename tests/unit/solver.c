/* The Markov chain and the solver, on random graphs with loops of any shape. */
#include "infer/solver.h"

#include "unit.h"

enum {
	GRAPHS = 300,
	MAX_BLOCKS = 24,
};

static double random_share(uint64_t *seed)
{
	return (double)(random_next(seed) % 90 + 5) / 100;
}

static void add_edge(struct flow_graph *graph, uint32_t from, uint32_t to)
{
	struct flow_block *block = &graph->blocks.items[from];

	if (!block->edge_count++)
		block->first_edge = (uint32_t)graph->edges.count;
	assert_int_equal(vec_push(&graph->edges, (struct flow_edge){ .from = from, .to = to }), 0);
}

/* Each block leads to the next, and most of them also anywhere else. */
static void make_graph(struct flow_graph *graph, double *chances, uint64_t *seed)
{
	uint32_t count = 3 + (uint32_t)(random_next(seed) % (MAX_BLOCKS - 2));

	for (uint32_t i = 0; i < count; i++) {
		double share = i && random_next(seed) % 4 ? random_share(seed) / 2 : 0;

		assert_int_equal(vec_push(&graph->blocks, (struct flow_block){ 0 }), 0);
		if (share > 0) {
			chances[graph->edges.count] = share;
			add_edge(graph, i, 1 + (uint32_t)(random_next(seed) % (count - 1)));
		}
		chances[graph->edges.count] = 1 - share;
		add_edge(graph, i, i + 1 < count ? i + 1 : FLOW_OUTSIDE);
	}
}

static void assert_close(double got, double want, double tolerance)
{
	if (!(fabs(got - want) <= tolerance * want))
		fail_msg("%g is not %g", got, want);
}

/* By row, for one call. */
static void count_rows(struct solver *solver, const double *chances, double *counts)
{
	assert_int_equal(solver_prepare(solver), 0);
	assert_int_equal(solver->markov.rows.count, solver->graph.blocks.count);
	markov_set_chances(&solver->markov, chances);
	counts[solver->markov.row_of[0]] = 1;
	markov_count(&solver->markov, counts);
}

static void counts_conserve_flow_and_values_are_their_transpose(UNUSED void **state)
{
	for (uint64_t number = 0; number < GRAPHS; number++) {
		double chances[2 * MAX_BLOCKS], counts[MAX_BLOCKS] = { 0 }, values[MAX_BLOCKS];
		double entering[MAX_BLOCKS] = { 1 }, total = 0;
		struct solver solver = { 0 };
		const uint32_t *row_of;
		uint64_t seed = number;

		make_graph(&solver.graph, chances, &seed);
		count_rows(&solver, chances, counts);
		row_of = solver.markov.row_of;
		vec_foreach (edge, &solver.graph.edges)
			if (edge->to != FLOW_OUTSIDE)
				entering[edge->to] += counts[row_of[edge->from]] *
						      chances[edge - solver.graph.edges.items];
		for (size_t i = 0; i < solver.graph.blocks.count; i++) {
			assert_close(counts[row_of[i]], entering[i], 1e-4);
			values[i] = random_share(&seed);
			total += values[i] * counts[i];
		}
		markov_value(&solver.markov, values);
		assert_close(values[row_of[0]], total, 1e-4);
		solver_free(&solver);
	}
}

static void exact_observations_give_back_the_counts(UNUSED void **state)
{
	for (uint64_t number = 0; number < GRAPHS; number++) {
		double chances[2 * MAX_BLOCKS], counts[MAX_BLOCKS] = { 0 };
		struct solver solver = { 0 };
		uint64_t seed = number;

		make_graph(&solver.graph, chances, &seed);
		count_rows(&solver, chances, counts);
		for (uint32_t i = 0; i < solver.graph.blocks.count; i++) {
			struct observation exact = { .block = i, .exposure = 1, .shape = 300 };

			exact.seen = exact.max_pull = 1e6 * counts[solver.markov.row_of[i]];
			assert_int_equal(vec_push(&solver.observations, exact), 0);
		}
		assert_int_equal(solver_run(&solver), 0);
		vec_foreach (observation, &solver.observations)
			assert_close(solver.graph.blocks.items[observation->block].count,
				     observation->seen, 0.1);
		solver_free(&solver);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(counts_conserve_flow_and_values_are_their_transpose),
		cmocka_unit_test(exact_observations_give_back_the_counts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
