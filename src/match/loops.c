/* loops.c - keeps a hot loop hot when none of its blocks is recognised.
 *
 * By guessed odds a loop turns once or twice. If the old routine's hottest block has no partner,
 * its work has most likely gone to the new loops that have none either.
 */
#include "match/infer.h"

/* A block that is less than this much hotter than all new ones is no sign of a lost loop. */
#define MIN_TURNS 2.0

/* How many times as hot as any new block the hottest old one without a partner was. */
static double lost_turns(const struct inference *inference)
{
	double lost = 0, kept = 1;

	slice_foreach (node, inference->graphs[OLD].nodes,
		       ((struct slice){ 0, inference->own_count }))
		if (node->partner == NODE_NONE)
			lost = MAX(lost, node->count);
	vec_foreach (node, &inference->graphs[NEW].nodes)
		kept = MAX(kept, node->count);
	return lost / kept;
}

/* Whether the new routine calls one that is new, into which the loop may have been moved. */
static bool calls_new_function(const struct inference *inference)
{
	const struct pairing *pairing = inference->pairing;
	const struct graph *graph = &inference->graphs[NEW];

	vec_foreach (site, &graph->sites) {
		uint32_t callee = site->callee.function;

		if (callee != PLACE_EXTERNAL && pairing_is_open(pairing, NEW, callee) &&
		    !function_is_plt(&pairing->binaries[NEW]->functions.items[callee]))
			return true;
	}
	return false;
}

static bool is_unknown(const struct graph *graph, uint32_t index)
{
	return index != NODE_NONE && !graph->nodes.items[index].is_exclusive &&
	       !(graph->nodes.items[index].flags & NODE_TRIVIAL);
}

/* Counts each unknown node's arcs to unknown nodes, and then takes away the dead ends one by one.
 * What is left with a count is in a loop or before one. */
static void find_loops(const struct graph *graph, uint32_t *ways, uint32_t *dead_ends)
{
	size_t count = 0;

	vec_foreach (arc, &graph->arcs)
		ways[arc->from] += is_unknown(graph, arc->from) &&
				   is_unknown(graph, graph_landing(graph, arc));
	for (uint32_t i = 0; i < graph->nodes.count; i++)
		if (is_unknown(graph, i) && !ways[i])
			dead_ends[count++] = i;
	while (count) {
		struct slice sources = graph->nodes.items[dead_ends[--count]].sources;

		slice_foreach (source, graph->sources, sources) {
			uint32_t from = graph->arcs.items[*source].from;

			if (is_unknown(graph, from) && --ways[from] == 0)
				dead_ends[count++] = from;
		}
	}
}

static bool leads_to_loop(const struct graph *graph, const uint32_t *ways, const struct arc *arc)
{
	return arc->to != NODE_NONE && ways[graph_landing(graph, arc)];
}

int loops_set_odds(const struct inference *inference, double *odds)
{
	const struct graph *graph = &inference->graphs[NEW];
	double turns = lost_turns(inference);
	uint32_t *ways;

	if (turns < MIN_TURNS || calls_new_function(inference))
		return 0;
	ways = calloc(graph->nodes.count, 2 * sizeof(*ways));
	if (!ways)
		return -ENOMEM;
	find_loops(graph, ways, ways + graph->nodes.count);
	vec_foreach (node, &graph->nodes) {
		uint32_t yes = node->arcs.first, no = yes + 1;
		bool stays;

		if (node->shape != SHAPE_DECISION || node->partner != NODE_NONE)
			continue;
		stays = leads_to_loop(graph, ways, &graph->arcs.items[yes]);
		if (stays == leads_to_loop(graph, ways, &graph->arcs.items[no]))
			continue;
		odds[stays ? yes : no] = 1 - 1 / turns;
		odds[stays ? no : yes] = 1 / turns;
	}
	free(ways);
	return 1;
}
