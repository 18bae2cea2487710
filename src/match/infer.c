/* infer.c - makes the estimates agree, changing those least that are best founded.
 *
 * A node is two vertices with an arc between them. One more vertex stands for all that is outside
 * the routine. Costs are linear, so a wrong partner is outvoted rather than averaged in.
 */
#include "match/infer.h"

#include "infer/flow.h"

/* For each unit by which a flow differs from an estimate that rests on: */
enum {
	COST_GUESS = 1,
	COST_ALIKE = 10,    /* the odds of a block that is alike, times its confidence squared */
	COST_PARTNER = 100, /* an exclusive partner's count, likewise */
	COST_ENTRIES = 200, /* the calls of the routine */
	/* For each unit that enters or leaves a block against the rules, as longjmp() does. */
	COST_LEAK = 2000,
};

struct network {
	const struct inference *inference;
	struct flow_network
		arcs; /* one for each node, one for each arc, then those to the outside */
	uint32_t outside;
	double unit; /* the count that a flow of 1 stands for */
	bool has_unknown_jump;
	bool catches; /* exceptions were seen to land in it */
	bool is_out_of_memory;
};

static void add_flow_arc(struct network *network, uint32_t from, uint32_t to, double target,
			 uint32_t cost_above, uint32_t cost_below)
{
	/* Sampling misses what ran, but does not invent it, so less costs more than more. */
	cost_below += cost_below / 2;
	network->is_out_of_memory |=
		vec_push(&network->arcs,
			 (struct flow_arc){ from, to, cost_above, cost_below,
					    (int64_t)(target / network->unit + 0.5), 0 }) < 0;
}

static uint32_t cost_of(const struct node *node)
{
	float full = node->is_exclusive ? COST_PARTNER : COST_ALIKE;

	return COST_GUESS + (uint32_t)(full * node->confidence * node->confidence);
}

static void add_arc(struct network *network, const struct arc *arc)
{
	const struct graph *graphs = network->inference->graphs;
	const struct node *from = &graphs[NEW].nodes.items[arc->from];
	uint32_t cost = infer_old_arc(graphs, arc) ? cost_of(from) : COST_GUESS;

	add_flow_arc(network, 2 * arc->from + 1,
		     arc->to == NODE_NONE ? network->outside : 2 * arc->to, arc->count, cost,
		     from->shape == SHAPE_STRAIGHT ? 0 : cost);
}

static void add_way_in(struct network *network, uint32_t index, const struct node *node)
{
	bool is_orphan = !node->sources.count && !(node->flags & NODE_TRIVIAL);
	uint32_t cost = COST_LEAK;

	if (node->flags & NODE_START)
		cost = COST_ENTRIES;
	else if ((node->flags & NODE_LANDING_PAD) ||
		 (network->has_unknown_jump && (is_orphan || node->arrivals > 0)))
		cost = cost_of(node);
	else if (!(node->flags & NODE_ENTRY) || node->arrivals == 0)
		return;
	add_flow_arc(network, network->outside, 2 * index, node->arrivals, cost,
		     node->flags & NODE_START ? cost : cost_of(node));
}

/* The share of its count that did not go on from the partner: a callee threw, say. */
static double lost_share(const struct graph *old, const struct node *node)
{
	const struct node *partner;
	double onward = 0;

	if (node->partner == NODE_NONE)
		return 0;
	partner = &old->nodes.items[node->partner];
	slice_foreach (arc, old->arcs, partner->arcs)
		onward += arc->count;
	return partner->count > 0 ? 1 - onward / partner->count : 0;
}

/* A block with a call may lose what its partner lost, if that is more than sampling explains. */
static void add_way_out(struct network *network, uint32_t index, const struct node *node)
{
	double lost = lost_share(&network->inference->graphs[OLD], node);

	if (node->shape == SHAPE_EXIT)
		add_flow_arc(network, 2 * index + 1, network->outside, node->count, 0, 0);
	else if (node->sites.count)
		add_flow_arc(network, 2 * index + 1, network->outside,
			     network->catches || lost > 0.5 ? lost * node->count : 0, COST_LEAK, 0);
}

static void lay_network(struct network *network)
{
	const struct graph *graph = &network->inference->graphs[NEW];
	double largest = 0;

	vec_foreach (node, &graph->nodes) {
		largest = MAX(largest, MAX(node->count, node->arrivals));
		network->has_unknown_jump |= node->flags & NODE_UNKNOWN_JUMP;
		network->catches |= (node->flags & NODE_LANDING_PAD) && node->arrivals > 0;
	}
	network->unit = MAX(ceil(largest / (double)FLOW_MAX_TARGET), 1);
	for (uint32_t i = 0; i < graph->nodes.count; i++) {
		const struct node *node = &graph->nodes.items[i];
		uint32_t cost = node->is_exclusive ? cost_of(node) : 0;

		add_flow_arc(network, 2 * i, 2 * i + 1, node->count, cost, cost);
	}
	vec_foreach (arc, &graph->arcs)
		add_arc(network, arc);
	for (uint32_t i = 0; i < graph->nodes.count; i++) {
		add_way_in(network, i, &graph->nodes.items[i]);
		add_way_out(network, i, &graph->nodes.items[i]);
	}
}

static void read_network(const struct network *network)
{
	struct graph *graph = &network->inference->graphs[NEW];
	const struct flow_arc *flow_arc = network->arcs.items;

	vec_foreach (node, &graph->nodes) {
		node->count = network->unit * (double)flow_arc++->flow;
		node->arrivals = 0;
	}
	vec_foreach (arc, &graph->arcs)
		arc->count = network->unit * (double)flow_arc++->flow;
	for (; flow_arc < network->arcs.items + network->arcs.count; flow_arc++)
		if (flow_arc->from == network->outside)
			graph->nodes.items[flow_arc->to / 2].arrivals =
				network->unit * (double)flow_arc->flow;
}

int infer(const struct inference *inference)
{
	const struct graph *graph = &inference->graphs[NEW];
	struct network network = { .inference = inference,
				   .outside = 2 * (uint32_t)graph->nodes.count };
	int ret = estimate(inference);

	if (ret < 0)
		return ret;
	lay_network(&network);
	ret = network.is_out_of_memory ? -ENOMEM : flow_solve(&network.arcs, network.outside + 1);
	if (ret == 0)
		read_network(&network);
	vec_free(&network.arcs);
	return ret;
}
