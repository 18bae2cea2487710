/* estimate.c - a first count for each block and arc.
 *
 * A block with an exclusive partner has that one's count. What leaves such blocks is spread over
 * the others by the odds of each branch: those of a partner if there is one, else a guess.
 */
#include "match/infer.h"

enum {
	MAX_LOOKAHEAD = 4,
	/* Spreading round a loop never ends by itself. */
	MAX_VISITS_PER_NODE = 256,
};

/* Relative weights of the ways out of a block that has no partner. */
#define WEIGHT_COLD 0.03
#define WEIGHT_FALL_THROUGH 2.0
#define WEIGHT_LOOP 2.0
#define WEIGHT_REJOIN 6.0 /* a factor: new code is mostly skipped, to get on with the old */

/* A partner's odds are mixed with a guess as far as the confidence falls short of this. */
#define FULL_CONFIDENCE 0.8

/* A smaller share of a node's count is not passed on. */
#define MIN_SPREAD 0.001

const struct arc *infer_old_arc(const struct graph *graphs, const struct arc *arc)
{
	const struct graph *old = &graphs[OLD], *new = &graphs[NEW];
	const struct node *from = &new->nodes.items[arc->from], *partner;
	uint32_t way = (uint32_t)(arc - new->arcs.items) - from->arcs.first, to;

	if (from->partner == NODE_NONE)
		return NULL;
	partner = &old->nodes.items[from->partner];
	if (from->shape == SHAPE_DECISION && partner->shape == SHAPE_DECISION)
		return &old->arcs.items[partner->arcs.first + (way ^ from->is_crossed)];
	if (from->shape != SHAPE_SWITCH)
		return NULL;
	to = new->nodes.items[arc->to].partner;
	if (to != NODE_NONE)
		return graph_arc(old, from->partner, to);
	/* A trivial case goes by where it lands, if the old switch gets there by one way only. */
	to = new->nodes.items[graph_landing(new, arc)].partner;
	if (to == NODE_NONE || old->nodes.items[to].sources.count != 1)
		return NULL;
	arc = &old->arcs.items[old->sources.items[old->nodes.items[to].sources.first]];
	return arc->from == from->partner ? arc : NULL;
}

/* Whether the node calls a function that the old build had, and never ran. */
static bool calls_idle_function(const struct inference *inference, const struct node *node)
{
	slice_foreach (site, inference->graphs[NEW].sites, node->sites) {
		uint32_t callee =
			site->callee.function == PLACE_EXTERNAL
				? FUNCTION_NONE
				: inference->pairing->partners[NEW][site->callee.function];

		if (site->kind == INSN_CALL && callee != FUNCTION_NONE &&
		    !old_profile_saw(inference->old_profile, callee))
			return true;
	}
	return false;
}

static double guess_weight(const struct inference *inference, const struct arc *arc)
{
	const struct graph *graph = &inference->graphs[NEW];
	double weight = !arc->is_taken	       ? WEIGHT_FALL_THROUGH
			: arc->to <= arc->from ? WEIGHT_LOOP
					       : 1;

	for (int i = 0; i < MAX_LOOKAHEAD && arc->to != NODE_NONE; i++) {
		const struct node *node = &graph->nodes.items[arc->to];

		if (node->partner != NODE_NONE &&
		    inference->graphs[OLD].nodes.items[node->partner].count == 0)
			return WEIGHT_COLD;
		if (node->partner != NODE_NONE)
			return weight * WEIGHT_REJOIN / (1 + i / 2.0);
		if ((node->flags & NODE_COLD) || calls_idle_function(inference, node))
			return WEIGHT_COLD;
		if (node->shape != SHAPE_STRAIGHT)
			break;
		arc = &graph->arcs.items[node->arcs.first];
	}
	return weight;
}

/*
 * The odds of a decision's yes, where its partner had @odds. The partner may be only the first part
 * of the block, so a successor that is matched more surely, and reached only from here, knows
 * better.
 */
static double review_odds(const struct inference *inference, const struct node *node, double odds)
{
	const struct graph *old = &inference->graphs[OLD], *new = &inference->graphs[NEW];
	const struct arc *arcs = &new->arcs.items[node->arcs.first];
	const struct node *partner = &old->nodes.items[node->partner];
	double yes = guess_weight(inference, arcs), no = guess_weight(inference, arcs + 1);
	double doubt = MAX(FULL_CONFIDENCE - node->confidence, 0) / 2;
	float confidence = node->confidence;

	odds += doubt * (yes / (yes + no) - odds);
	for (int way = 0; way < 2; way++) {
		uint32_t landing = graph_landing(new, &arcs[way]);
		const struct node *next = landing == NODE_NONE ? node : &new->nodes.items[landing];
		const struct node *witness;

		if (next->confidence <= confidence || next->sources.count != 1)
			continue;
		witness = &old->nodes.items[next->partner];
		if (witness->place.function != partner->place.function ||
		    witness->count > partner->count)
			continue;
		confidence = next->confidence;
		odds = way ? 1 - witness->count / partner->count : witness->count / partner->count;
	}
	return odds;
}

/* Arcs that the partner has too keep their shares of its count, and the others split the rest. */
static void set_odds(const struct inference *inference, const struct node *node, double *odds)
{
	const struct graph *graphs = inference->graphs, *graph = &graphs[NEW];
	double total = 0, known = 0, guessed = 0;

	if (node->partner != NODE_NONE)
		slice_foreach (arc, graphs[OLD].arcs, graphs[OLD].nodes.items[node->partner].arcs)
			total += arc->count;
	slice_foreach (arc, graph->arcs, node->arcs) {
		const struct arc *old = total > 0 ? infer_old_arc(graphs, arc) : NULL;
		double *share = &odds[arc - graph->arcs.items];

		/* A guess is negative until it has been scaled. */
		*share = old ? old->count / total : -guess_weight(inference, arc);
		known += MAX(*share, 0);
		guessed += MIN(*share, 0);
	}
	for (uint32_t i = node->arcs.first; i < node->arcs.first + node->arcs.count; i++)
		odds[i] = odds[i] < 0 ? MAX(1 - known, 0) * odds[i] / guessed
				      : odds[i] / MAX(known, 1);
	if (node->shape == SHAPE_DECISION && total > 0) {
		odds += node->arcs.first;
		odds[0] = review_odds(inference, node, odds[0]);
		odds[1] = 1 - odds[0];
	}
}

struct spreader {
	struct graph *graph;
	double *odds;	 /* by arc */
	double *pending; /* by node: what it has not passed on yet */
	uint32_t *queue; /* a ring of the nodes that have something pending */
	size_t next, waiting;
};

static void pour(struct spreader *spreader, uint32_t index, double amount)
{
	struct graph *graph = spreader->graph;

	if (amount <= 0)
		return;
	if (spreader->pending[index] == 0)
		spreader->queue[(spreader->next + spreader->waiting++) % graph->nodes.count] =
			index;
	spreader->pending[index] += amount;
}

static void pass_on(struct spreader *spreader)
{
	struct graph *graph = spreader->graph;
	uint32_t index = spreader->queue[spreader->next];
	struct node *node = &graph->nodes.items[index];
	double amount = spreader->pending[index];

	spreader->next = (spreader->next + 1) % graph->nodes.count;
	spreader->waiting--;
	spreader->pending[index] = 0;
	node->count += amount;
	if (amount < MIN_SPREAD * node->count)
		return;
	slice_foreach (arc, graph->arcs, node->arcs) {
		double part = amount * spreader->odds[arc - graph->arcs.items];

		arc->count += part;
		if (arc->to != NODE_NONE && !graph->nodes.items[arc->to].is_exclusive)
			pour(spreader, arc->to, part);
	}
}

static void spread(const struct inference *inference, struct spreader *spreader)
{
	const struct node *old_nodes = inference->graphs[OLD].nodes.items;
	struct graph *graph = spreader->graph;

	spreader->waiting = 0;
	vec_foreach (arc, &graph->arcs)
		arc->count = 0;
	for (uint32_t i = 0; i < graph->nodes.count; i++) {
		struct node *node = &graph->nodes.items[i];

		node->count = spreader->pending[i] = 0;
		if (node->flags & NODE_START)
			node->arrivals = inference->entries;
		else if (node->is_exclusive && !(old_nodes[node->partner].flags & NODE_START))
			node->arrivals = old_nodes[node->partner].arrivals;
		pour(spreader, i,
		     node->is_exclusive ? old_nodes[node->partner].count : node->arrivals);
	}
	for (size_t left = MAX_VISITS_PER_NODE * graph->nodes.count; left && spreader->waiting;
	     left--)
		pass_on(spreader);
}

int estimate(const struct inference *inference)
{
	struct graph *graph = &inference->graphs[NEW];
	struct spreader spreader = {
		.graph = graph,
		.odds = calloc(graph->arcs.count + 1, sizeof(*spreader.odds)),
		.pending = calloc(graph->nodes.count, sizeof(*spreader.pending)),
		.queue = calloc(graph->nodes.count, sizeof(*spreader.queue)),
	};
	int ret = -ENOMEM;

	if (!spreader.odds || !spreader.pending || !spreader.queue)
		goto out;
	vec_foreach (node, &graph->nodes)
		set_odds(inference, node, spreader.odds);
	spread(inference, &spreader);
	ret = loops_set_odds(inference, spreader.odds);
	if (ret > 0)
		spread(inference, &spreader);
out:
	free(spreader.odds);
	free(spreader.pending);
	free(spreader.queue);
	return MIN(ret, 0);
}
