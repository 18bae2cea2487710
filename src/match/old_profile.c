#include "match/old_profile.h"

/* Gives the binary's index for each function of @profile, and opens its counts. */
static int list_functions(struct old_profile *old_profile, const struct profile *profile,
			  uint32_t *indices)
{
	for (size_t i = 0; i < profile->functions.count; i++) {
		const struct profile_function *entry = &profile->functions.items[i];
		double weight = profile_function_total(profile, entry);
		uint32_t head;

		indices[i] = profile_function_index(entry);
		if (profile->is_translated &&
		    binary_function_named(old_profile->binary, entry->function->printed_name,
					  &indices[i]) < 0)
			return -ENOMEM;
		if (indices[i] == FUNCTION_NONE) {
			old_profile->unknown.weight += weight;
			old_profile->unknown.functions += weight > 0;
			continue;
		}
		head = routine_of(old_profile->binary, indices[i]);
		old_profile->functions[indices[i]].edges =
			(struct slice){ (uint32_t)entry->first_edge, (uint32_t)entry->edge_count };
		old_profile->functions[indices[i]].executed_bytes = entry->executed_bytes;
		old_profile->functions[head].is_listed = true;
		old_profile->weights[head] += weight;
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

static int enter_edge(struct old_profile *old_profile, struct edge edge)
{
	const struct binary *binary = old_profile->binary;

	old_profile->edges.items[old_profile->edges.count++] = edge;
	if (edge.to.function == PLACE_EXTERNAL ||
	    (edge.to.offset && edge.from.function == edge.to.function))
		return 0;
	if (!edge.to.offset)
		old_profile->functions[edge.to.function].entries += (double)edge.count;
	else if (edge.from.function == PLACE_EXTERNAL ||
		 routine_of(binary, edge.from.function) != routine_of(binary, edge.to.function))
		return vec_push(&old_profile->arrivals,
				(struct sort_pair){ key_of(edge.to), edge.count });
	return 0;
}

int old_profile_open(struct old_profile *old_profile, const struct profile *profile,
		     const struct binary *binary)
{
	uint32_t *indices = calloc(profile->functions.count + 1, sizeof(*indices));
	int ret = -ENOMEM;

	old_profile->binary = binary;
	old_profile->kind = profile->kind;
	old_profile->is_translated = profile->is_translated;
	old_profile->functions =
		calloc(binary->functions.count + 1, sizeof(*old_profile->functions));
	old_profile->weights = calloc(binary->functions.count + 1, sizeof(*old_profile->weights));
	if (!indices || !old_profile->functions || !old_profile->weights ||
	    vec_reserve(&old_profile->edges, profile->edges.count) < 0 ||
	    list_functions(old_profile, profile, indices) < 0)
		goto out;
	vec_foreach (edge, &profile->edges) {
		struct edge copy = { renumber(edge->from, indices), renumber(edge->to, indices),
				     edge->count, edge->mispreds };

		if (enter_edge(old_profile, copy) < 0)
			goto out;
	}
	for (uint32_t i = 0; i < binary->functions.count; i++)
		if (old_profile->functions[i].is_listed)
			old_profile->weights[i] =
				MAX(old_profile->weights[i], old_profile->functions[i].entries);
	ret = sort_pairs(old_profile->arrivals.items, old_profile->arrivals.count);
out:
	free(indices);
	return ret;
}

void old_profile_close(struct old_profile *old_profile)
{
	vec_free(&old_profile->edges);
	free(old_profile->functions);
	free(old_profile->weights);
	vec_free(&old_profile->arrivals);
}

static struct call_site *site_at(const struct graph *graph, const struct node *node,
				 uint32_t offset)
{
	struct call_site *sites = node->sites.count ? &graph->sites.items[node->sites.first] : NULL;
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
	slice_foreach (arc, graph->arcs, graph->nodes.items[from].arcs) {
		struct arc *onward = arc->to == NODE_NONE ? NULL : graph_arc(graph, arc->to, to);

		if (onward && graph->nodes.items[arc->to].shape == SHAPE_STRAIGHT) {
			credit(arc, edge);
			credit(onward, edge);
			return true;
		}
	}
	return false;
}

static int add_target(struct graph *graph, struct call_site *site, uint32_t node,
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
	struct call_site *site;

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

static double arrivals_at(const struct old_profile *old_profile, struct place place)
{
	const struct sort_pair *arrivals = old_profile->arrivals.items;
	size_t at = count_up_to(arrivals, old_profile->arrivals.count, key, key_of(place));
	double sum = 0;

	for (; at && arrivals[at - 1].key == key_of(place); at--)
		sum += (double)arrivals[at - 1].value;
	return sum;
}

/* A block with one way in was reached by it, though the step is missing: BOLT turns a branch to a
 * tail call into one instruction, and no step is recorded after a recursive call. */
static void restore_steps(struct graph *graph, struct slice nodes)
{
	for (uint32_t i = nodes.first + nodes.count; i-- > nodes.first;) {
		struct node *node = &graph->nodes.items[i];
		double leaving = 0;

		slice_foreach (arc, graph->arcs, node->arcs) {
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
static void count_nodes(const struct old_profile *old_profile, struct graph *graph,
			struct slice nodes)
{
	struct node *start = &graph->nodes.items[nodes.first];
	double entries = old_profile->functions[start->place.function].entries;

	slice_foreach (node, graph->nodes, nodes)
		slice_foreach (arc, graph->arcs, node->arcs)
			if (arc->to != NODE_NONE)
				graph->nodes.items[arc->to].count += arc->count;
	start->arrivals = MAX(entries - start->count, 0);
	slice_foreach (node, graph->nodes, nodes) {
		double leaving = 0;

		if (node != start && (node->flags & (NODE_ENTRY | NODE_LANDING_PAD)))
			node->arrivals += arrivals_at(old_profile, node->place);
		slice_foreach (arc, graph->arcs, node->arcs)
			leaving += arc->count;
		node->count = MAX(node->count + node->arrivals, leaving);
		slice_foreach (site, graph->sites, node->sites)
			node->count = MAX(node->count, site->count);
	}
	restore_steps(graph, nodes);
}

int old_profile_fill(const struct old_profile *old_profile, struct graph *graph)
{
	uint32_t first;

	if (!graph->members.count)
		return 0;
	vec_foreach (member, &graph->members) {
		slice_foreach (edge, old_profile->edges,
			       old_profile->functions[member->function].edges) {
			uint32_t sampled = old_profile->kind == TRACE_SAMPLES
						   ? graph_node_at(graph, edge->from)
						   : NODE_NONE;

			if (sampled != NODE_NONE)
				graph->nodes.items[sampled].count += (double)edge->count;
			else if (fill_edge(graph, edge) < 0)
				return -ENOMEM;
		}
	}
	first = graph->members.items->first_node;
	if (old_profile->kind == TRACE_BRANCHES)
		count_nodes(old_profile, graph,
			    (struct slice){ first, (uint32_t)graph->nodes.count - first });
	return 0;
}
