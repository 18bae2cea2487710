#include "match/ledger.h"

/* Gives the binary's index for each function of @profile, and opens its account. */
static int open_accounts(struct ledger *ledger, const struct profile *profile, uint32_t *indices)
{
	for (size_t i = 0; i < profile->functions.count; i++) {
		const struct profile_function *entry = &profile->functions.items[i];
		double weight = 0;
		uint32_t head;

		indices[i] = profile_function_index(entry);
		if (profile->is_translated &&
		    binary_function_named(ledger->binary, entry->function->printed_name,
					  &indices[i]) < 0)
			return -ENOMEM;
		for (size_t at = 0; at < entry->edge_count; at++)
			weight += (double)profile->edges.items[entry->first_edge + at].count;
		if (indices[i] == FUNCTION_NONE) {
			ledger->unknown.weight += weight;
			ledger->unknown.functions += weight > 0;
			continue;
		}
		head = routine_of(ledger->binary, indices[i]);
		ledger->accounts[indices[i]].edges =
			(struct span){ (uint32_t)entry->first_edge, (uint32_t)entry->edge_count };
		ledger->accounts[indices[i]].executed_bytes = entry->executed_bytes;
		ledger->accounts[head].is_listed = true;
		ledger->weights[head] += weight;
	}
	return 0;
}

static struct place renumber(struct place place, const uint32_t *indices)
{
	if (place.function == PLACE_EXTERNAL || indices[place.function] == FUNCTION_NONE)
		return (struct place){ PLACE_EXTERNAL, 0 };
	return (struct place){ indices[place.function], place.offset };
}

static uint64_t key_of(struct place place)
{
	return (uint64_t)place.function << 32 | place.offset;
}

static int enter_edge(struct ledger *ledger, struct edge edge)
{
	const struct binary *binary = ledger->binary;

	ledger->edges.items[ledger->edges.count++] = edge;
	if (edge.to.function == PLACE_EXTERNAL ||
	    (edge.to.offset && edge.from.function == edge.to.function))
		return 0;
	if (!edge.to.offset)
		ledger->accounts[edge.to.function].entries += (double)edge.count;
	else if (edge.from.function == PLACE_EXTERNAL ||
		 routine_of(binary, edge.from.function) != routine_of(binary, edge.to.function))
		return vec_push(&ledger->arrivals,
				(struct sort_pair){ key_of(edge.to), edge.count });
	return 0;
}

int ledger_open(struct ledger *ledger, const struct profile *profile, const struct binary *binary)
{
	uint32_t *indices = calloc(profile->functions.count + 1, sizeof(*indices));
	int ret = -ENOMEM;

	ledger->binary = binary;
	ledger->kind = profile->kind;
	ledger->is_translated = profile->is_translated;
	ledger->accounts = calloc(binary->functions.count + 1, sizeof(*ledger->accounts));
	ledger->weights = calloc(binary->functions.count + 1, sizeof(*ledger->weights));
	if (indices && ledger->accounts && ledger->weights &&
	    vec_reserve(&ledger->edges, profile->edges.count) == 0)
		ret = open_accounts(ledger, profile, indices);
	vec_foreach (edge, &profile->edges)
		if (ret == 0)
			ret = enter_edge(ledger, (struct edge){ renumber(edge->from, indices),
								renumber(edge->to, indices),
								edge->count, edge->mispreds });
	for (uint32_t i = 0; ret == 0 && i < binary->functions.count; i++)
		if (ledger->accounts[i].is_listed)
			ledger->weights[i] = MAX(ledger->weights[i], ledger->accounts[i].entries);
	free(indices);
	return ret < 0 ? ret : sort_pairs(ledger->arrivals.items, ledger->arrivals.count);
}

void ledger_close(struct ledger *ledger)
{
	vec_free(&ledger->edges);
	free(ledger->accounts);
	free(ledger->weights);
	vec_free(&ledger->arrivals);
}

static struct site *site_at(const struct graph *graph, const struct node *node, uint32_t offset)
{
	struct site *sites = node->sites.count ? &graph->sites.items[node->sites.first] : NULL;
	size_t below = sites ? count_up_to(sites, node->sites.count, offset, offset) : 0;

	return below && sites[below - 1].offset == offset ? &sites[below - 1] : NULL;
}

static void credit(struct arc *arc, const struct edge *edge)
{
	arc->count += (double)edge->count;
	arc->mispreds += (double)edge->mispreds;
}

/* BOLT drops blocks that only pass control on, so a translated edge may skip one. */
static bool credit_arcs(struct graph *graph, uint32_t from, uint32_t to, const struct edge *edge)
{
	struct arc *direct = graph_arc(graph, from, to);

	if (direct) {
		credit(direct, edge);
		return true;
	}
	if (graph->nodes.items[from].shape == SHAPE_SWITCH || to == NODE_NONE || to == from)
		return false;
	span_foreach (arc, graph->arcs, graph->nodes.items[from].arcs) {
		struct arc *onward = arc->to == NODE_NONE ? NULL : graph_arc(graph, arc->to, to);

		if (onward && graph->nodes.items[arc->to].shape == SHAPE_STRAIGHT) {
			credit(arc, edge);
			credit(onward, edge);
			return true;
		}
	}
	return false;
}

static int add_target(struct graph *graph, struct site *site, uint32_t node,
		      const struct edge *edge)
{
	if (!site->targets.count)
		site->targets.first = (uint32_t)graph->targets.count;
	site->targets.count++;
	site->count += (double)edge->count;
	if (node != NODE_NONE)
		graph->nodes.items[node].arrivals += (double)edge->count;
	return vec_push(&graph->targets, (struct target){ edge->to, node, (double)edge->count,
							  (double)edge->mispreds });
}

static int fill_edge(struct graph *graph, const struct edge *edge)
{
	uint32_t from = graph_node_at(graph, edge->from), to = graph_node_at(graph, edge->to);
	struct site *site;

	if (from == NODE_NONE)
		return 0;
	site = site_at(graph, &graph->nodes.items[from], edge->from.offset);
	if (site && insn_is_call(site->kind) && (to == NODE_NONE || !edge->to.offset))
		return add_target(graph, site, NODE_NONE, edge);
	if (to == NODE_NONE) {
		if (site && site->kind == INSN_CONDITIONAL)
			credit_arcs(graph, from, NODE_NONE, edge);
		return site ? add_target(graph, site, NODE_NONE, edge) : 0;
	}
	if (credit_arcs(graph, from, to, edge) || !site || site->kind != INSN_INDIRECT_JUMP)
		return 0;
	return add_target(graph, site, to, edge);
}

static double arrivals_at(const struct ledger *ledger, struct place place)
{
	const struct sort_pair *arrivals = ledger->arrivals.items;
	size_t at = count_up_to(arrivals, ledger->arrivals.count, key, key_of(place));
	double sum = 0;

	for (; at && arrivals[at - 1].key == key_of(place); at--)
		sum += (double)arrivals[at - 1].value;
	return sum;
}

/* A block with one way in was reached by it, though the step is missing: BOLT turns a branch to a
 * tail call into one instruction, and no step is recorded after a recursive call. */
static void restore_steps(struct graph *graph, struct span nodes)
{
	for (uint32_t i = nodes.first + nodes.count; i-- > nodes.first;) {
		struct node *node = &graph->nodes.items[i];
		double leaving = 0;

		span_foreach (arc, graph->arcs, node->arcs) {
			const struct node *to =
				arc->to == NODE_NONE ? NULL : &graph->nodes.items[arc->to];

			if (to && arc->count == 0 && to->sources.count == 1)
				arc->count = MAX(to->count - to->arrivals, 0);
			leaving += arc->count;
		}
		node->count = MAX(node->count, leaving);
	}
}

/* A profile misses some steps, and sampling misses anything, so the largest witness counts. */
static void count_nodes(const struct ledger *ledger, struct graph *graph, struct span nodes)
{
	struct node *start = &graph->nodes.items[nodes.first];
	double entries = ledger->accounts[start->place.function].entries;

	span_foreach (node, graph->nodes, nodes)
		span_foreach (arc, graph->arcs, node->arcs)
			if (arc->to != NODE_NONE)
				graph->nodes.items[arc->to].count += arc->count;
	start->arrivals = MAX(entries - start->count, 0);
	span_foreach (node, graph->nodes, nodes) {
		double leaving = 0;

		if (node != start && (node->flags & (NODE_ENTRY | NODE_LANDING_PAD)))
			node->arrivals += arrivals_at(ledger, node->place);
		span_foreach (arc, graph->arcs, node->arcs)
			leaving += arc->count;
		node->count = MAX(node->count + node->arrivals, leaving);
		span_foreach (site, graph->sites, node->sites)
			node->count = MAX(node->count, site->count);
	}
	restore_steps(graph, nodes);
}

int ledger_fill(const struct ledger *ledger, struct graph *graph)
{
	uint32_t first;

	if (!graph->members.count)
		return 0;
	vec_foreach (member, &graph->members) {
		span_foreach (edge, ledger->edges, ledger->accounts[member->function].edges) {
			uint32_t sampled = ledger->kind == TRACE_SAMPLES
						   ? graph_node_at(graph, edge->from)
						   : NODE_NONE;

			if (sampled != NODE_NONE)
				graph->nodes.items[sampled].count += (double)edge->count;
			else if (fill_edge(graph, edge) < 0)
				return -ENOMEM;
		}
	}
	first = graph->members.items->first_node;
	if (ledger->kind == TRACE_BRANCHES)
		count_nodes(ledger, graph,
			    (struct span){ first, (uint32_t)graph->nodes.count - first });
	return 0;
}
