/* rounding.c - decides which blocks get a count at all.
 *
 * The solver gives every block some count, but llvm-bolt moves only blocks without one to the cold
 * section. A block is live if it was seen to run, if it lies on the likeliest way to or from a live
 * block, or if a live block leads to it often enough. So what surely ran stays hot without a
 * sample.
 */
#include "infer/inference.h"

/* An edge out of a live block is followed if it runs this often, in samples for each instruction,
 * and has this share beside the likeliest edge. */
#define MIN_RUNS 0.003
#define MIN_SHARE 0.02

/* Sets, by row, the busiest edge into each block that does not close a loop. */
static void find_ways_in(const struct solver *solver, const struct flow_edge **ways)
{
	const struct markov *markov = &solver->markov;

	vec_foreach (row, &markov->rows) {
		flow_edge_foreach (edge, &solver->graph, &solver->graph.blocks.items[row->block]) {
			uint32_t to = markov_target(markov, edge);

			if (to < markov->row_of[edge->from] &&
			    (!ways[to] || edge->count > ways[to]->count))
				ways[to] = edge;
		}
	}
}

static void follow_ways_out(struct routine *routine, const struct flow_block *block)
{
	const struct flow_graph *graph = &routine->solver.graph;
	double most = 0;

	flow_edge_foreach (edge, graph, block)
		most = MAX(most, edge->count);
	flow_edge_foreach (edge, graph, block)
		if (edge->to != FLOW_OUTSIDE &&
		    edge->count >= MIN(most, MAX(MIN_RUNS, MIN_SHARE * most)))
			bitmap_add(routine->live, edge->to);
}

int routine_round(struct routine *routine)
{
	struct flow_graph *graph = &routine->solver.graph;
	const struct markov_row *rows = routine->solver.markov.rows.items;
	size_t count = routine->solver.markov.rows.count;
	const struct flow_edge **ways = calloc(count, sizeof(*ways));

	if (!ways)
		return -ENOMEM;
	find_ways_in(&routine->solver, ways);
	bitmap_add(routine->live, 0);
	/* In postorder a block comes before those that lead to it. */
	for (size_t i = 0; i < count; i++)
		if (ways[i] && bitmap_has(routine->live, rows[i].block))
			bitmap_add(routine->live, ways[i]->from);
	free(ways);
	while (count--)
		if (bitmap_has(routine->live, rows[count].block))
			follow_ways_out(routine, &graph->blocks.items[rows[count].block]);
	for (size_t i = 0; i < graph->blocks.count; i++)
		if (!bitmap_has(routine->live, i))
			graph->blocks.items[i].count = 0;
	vec_foreach (edge, &graph->edges)
		if (!bitmap_has(routine->live, edge->from) ||
		    (edge->to != FLOW_OUTSIDE && !bitmap_has(routine->live, edge->to)))
			edge->count = 0;
	return 0;
}
