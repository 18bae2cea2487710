/* rebuild.c - a profile for a routine whose code has changed: read, align, infer, write.
 *
 * Code moves between routines when a compiler inlines differently. The old routines that it may
 * have come from are *donors*, and join the old graph.
 */
#include "match/align.h"
#include "match/context.h"
#include "match/counts.h"

enum {
	MAX_OLD_ROUTINES = 20,
	/* A donor is read anew for each routine, so one that is this many times larger is not. */
	MAX_DONOR_RATIO = 1024,
};

/* A donor was inlined if more than this share of its counts lies on blocks that were found. */
#define MIN_INLINED_SHARE 0.5

/* The routines in the old graph. */
struct donor_list {
	uint32_t heads[MAX_OLD_ROUTINES];
	size_t count;
};

/* The donor_list's count if @head is not on it. */
static size_t donor_index(const struct donor_list *donor_list, uint32_t head)
{
	size_t at = 0;

	while (at < donor_list->count && donor_list->heads[at] != head)
		at++;
	return at;
}

static int read_old(struct match_worker *worker, uint32_t head, struct token_memo *memo)
{
	const struct match_context *match = worker->match;
	struct flow_graph flow = { 0 };
	int ret = -ENOMEM;

	if (flow_graph_build(&flow, match->old_profile.binary, head) == 0 &&
	    graph_add(&worker->graphs[OLD], &flow, &match->pairing, OLD, memo) == 0)
		ret = old_profile_fill(&match->old_profile, &worker->graphs[OLD]);
	flow_graph_free(&flow);
	return ret;
}

static int start(struct match_worker *worker, uint32_t new_head, bool with_tokens)
{
	const struct pairing *pairing = &worker->match->pairing;

	solver_free(&worker->solver);
	worker->solver = (struct solver){ 0 };
	graph_clear(&worker->graphs[OLD]);
	graph_clear(&worker->graphs[NEW]);
	if (with_tokens && !worker->memo)
		worker->memo = token_memo_new();
	if (with_tokens && !worker->memo)
		return -ENOMEM;
	if (flow_graph_build(&worker->solver.graph, pairing->binaries[NEW], new_head) < 0)
		return -ENOMEM;
	return graph_add(&worker->graphs[NEW], &worker->solver.graph, pairing, NEW,
			 with_tokens ? worker->memo : NULL);
}

/* The sorted labels of a graph's direct callees, one for each site. NULL when out of memory. */
static struct sort_pair *list_callees(const struct graph *graph)
{
	struct sort_pair *labels = calloc(graph->sites.count + 1, sizeof(*labels));

	for (size_t i = 0; labels && i < graph->sites.count; i++)
		labels[i].key = graph->sites.items[i].label;
	if (labels && sort_pairs(labels, graph->sites.count) < 0) {
		free(labels);
		return NULL;
	}
	return labels;
}

static bool is_too_large(const struct match_worker *worker, uint32_t donor)
{
	const struct binary *const *binaries = worker->match->pairing.binaries;

	return routine_bytes(binaries[OLD], donor) >
	       MAX_DONOR_RATIO * routine_bytes(binaries[NEW],
					       worker->graphs[NEW].nodes.items->place.function);
}

/* Passes over a routine that never ran or is there already, and over any once the graph is full. */
static int add_donor(struct match_worker *worker, struct donor_list *donor_list, uint32_t head)
{
	if (head == FUNCTION_NONE || !old_profile_saw(&worker->match->old_profile, head) ||
	    donor_list->count == MAX_OLD_ROUTINES ||
	    donor_index(donor_list, head) < donor_list->count || is_too_large(worker, head))
		return 0;
	donor_list->heads[donor_list->count++] = head;
	return read_old(worker, head, worker->memo);
}

/* Crosses one @label off the @count @labels; false if none is left. The last of equal labels counts
 * how many of them are gone. */
static bool cross_off(struct sort_pair *labels, size_t count, uint64_t label)
{
	size_t end = count_up_to(labels, count, key, label), gone;

	if (!end || labels[end - 1].key != label)
		return false;
	gone = labels[end - 1].value++;
	return gone < end && labels[end - 1 - gone].key == label;
}

/* Adds the callees that the new routine calls from fewer places than the old one, and theirs. */
static int read_inlined(struct match_worker *worker, struct donor_list *donor_list)
{
	const struct graph *old = &worker->graphs[OLD], *new = &worker->graphs[NEW];
	struct sort_pair *labels;
	int ret = 0;

	if (worker->match->old_profile.kind == TRACE_SAMPLES || !new->nodes.count)
		return 0;
	labels = list_callees(new);
	if (!labels)
		return -ENOMEM;
	for (size_t i = 0; ret == 0 && i < old->sites.count; i++)
		if (!cross_off(labels, new->sites.count, old->sites.items[i].label))
			ret = add_donor(worker, donor_list, old->sites.items[i].callee.function);
	free(labels);
	return ret;
}

/* Adds @donors, and those of their callees that the new routine @head may be or be a part of: the
 * ones that are gone, and the one that it is named after. */
static int read_callers(struct match_worker *worker, uint32_t head, const uint32_t *donors,
			size_t count)
{
	const struct pairing *pairing = &worker->match->pairing;
	const struct graph *old = &worker->graphs[OLD];
	uint64_t label = pairing_label(pairing, NEW, head);
	struct donor_list donor_list = { 0 };
	int ret = 0;

	for (size_t i = 0; ret == 0 && i < count; i++)
		ret = add_donor(worker, &donor_list, donors[i]);
	for (size_t i = 0; ret == 0 && i < old->sites.count; i++) {
		const struct call_site *site = &old->sites.items[i];
		uint32_t callee = site->callee.function;

		if (callee != FUNCTION_NONE && site->count > 0 &&
		    (site->label == label || pairing->partners[OLD][callee] == FUNCTION_NONE))
			ret = add_donor(worker, &donor_list, callee);
	}
	return ret;
}

/* Notes the old routine's calls of the donors whose code has been found in the new one. */
static void note_inlined(struct match_worker *worker, const struct donor_list *donor_list,
			 uint32_t own_count)
{
	const struct pairing *pairing = &worker->match->pairing;
	const struct graph *old = &worker->graphs[OLD];
	double surplus[MAX_OLD_ROUTINES + 1] = { 0 }; /* what was found, less what is asked for */

	vec_foreach (node, &old->nodes) {
		uint32_t head = routine_of(pairing->binaries[OLD], node->place.function);

		if (!(node->flags & NODE_TRIVIAL))
			surplus[donor_index(donor_list, head)] +=
				node->count * (node->has_lent - MIN_INLINED_SHARE);
	}
	vec_foreach (site, &old->sites) {
		uint32_t callee = site->callee.function;
		size_t donor = donor_index(donor_list, callee);

		if (site->node < own_count && donor > 0 && surplus[donor] > 0 &&
		    pairing->partners[OLD][callee] != FUNCTION_NONE)
			worker_add_outcome(
				worker,
				(struct outcome){ .function = pairing->partners[OLD][callee],
						  .inlined = site->count });
	}
}

static int finish(struct match_worker *worker, uint32_t own_count, double entries)
{
	const struct match_context *match = worker->match;
	struct evidence evidence = { worker->graphs, &match->pairing, &match->old_profile,
				     own_count, entries };

	if (!worker->graphs[NEW].nodes.count)
		return 0;
	if (match->old_profile.kind == TRACE_SAMPLES) {
		emit_samples(worker);
		return 0;
	}
	if (counts_infer(&evidence, &worker->solver) < 0)
		return -ENOMEM;
	emit_branches(worker);
	return 0;
}

static struct likeness likeness_of(const struct graph *old, uint32_t own_count)
{
	double matched = 0, total = 0, trusted = 0, decided = 0;

	slice_foreach (node, old->nodes, ((struct slice){ 0, own_count })) {
		total += node->flags & NODE_TRIVIAL ? 0 : node->count;
		matched += node->partner == NODE_NONE ? 0 : node->count;
		decided += node->shape == SHAPE_DECISION ? node->count : 0;
		trusted += node->trust * node->count;
	}
	return (struct likeness){ total > 0 ? (float)(matched / total) : 0,
				  decided > 0 ? (float)(trusted / decided) : 1 };
}

int rebuild_pair(struct match_worker *worker, uint32_t head, struct likeness *likeness)
{
	const struct match_context *match = worker->match;
	const struct graph *old = &worker->graphs[OLD];
	bool is_twin = match->twins[head] != FUNCTION_NONE;
	struct donor_list donor_list = { { head }, 1 };
	uint32_t own_count;

	if (start(worker, match->pairing.partners[OLD][head], !is_twin) < 0 ||
	    read_old(worker, head, is_twin ? NULL : worker->memo) < 0)
		return -ENOMEM;
	own_count = (uint32_t)old->nodes.count;
	if (is_twin)
		align_equal(worker->graphs);
	else if (read_inlined(worker, &donor_list) < 0 ||
		 align(worker->graphs, own_count, match->old_profile.kind) < 0)
		return -ENOMEM;
	copy_entries(worker, head);
	if (donor_list.count > 1)
		note_inlined(worker, &donor_list, own_count);
	if (finish(worker, own_count,
		   own_count ? old->nodes.items->arrivals
			     : match->old_profile.functions[head].entries) < 0)
		return -ENOMEM;
	*likeness = likeness_of(old, own_count);
	return 0;
}

int rebuild_new_function(struct match_worker *worker, uint32_t head, double entries,
			 const uint32_t *donors, size_t donor_count)
{
	if (start(worker, head, true) < 0)
		return -ENOMEM;
	if (worker->graphs[NEW].nodes.count > 1 &&
	    (read_callers(worker, head, donors, donor_count) < 0 ||
	     align(worker->graphs, 0, TRACE_BRANCHES) < 0))
		return -ENOMEM;
	return finish(worker, 0, entries);
}
