/* rebuild.c - a profile for a routine whose code has changed: read, align, infer, write.
 *
 * Code moves between routines when a compiler inlines differently. The old routines that it may
 * have come from are *donors*, and join the old graph.
 */
#include "match/align.h"
#include "match/carrier.h"
#include "match/infer.h"

enum {
	MAX_INLINED_DONORS = 16
};

static int read_old(struct worker *worker, uint32_t head, struct token_memo *memo)
{
	const struct carrier *carrier = worker->carrier;

	if (graph_add(&worker->graphs[OLD], &carrier->pairing, OLD, head, memo) < 0)
		return -ENOMEM;
	return ledger_fill(&carrier->ledger, &worker->graphs[OLD]);
}

static int start(struct worker *worker, uint32_t new_head, bool with_tokens)
{
	graph_clear(&worker->graphs[OLD]);
	graph_clear(&worker->graphs[NEW]);
	if (with_tokens && !worker->memo && !(worker->memo = token_memo_new()))
		return -ENOMEM;
	return graph_add(&worker->graphs[NEW], &worker->carrier->pairing, NEW, new_head,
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

static bool is_listed(const uint32_t *heads, size_t count, uint32_t head)
{
	while (count--)
		if (heads[count] == head)
			return true;
	return false;
}

/* Adds the callees that the new routine calls less often than the old one did, and theirs. */
static int read_inlined(struct worker *worker, uint32_t head)
{
	const struct ledger *ledger = &worker->carrier->ledger;
	const struct graph *old = &worker->graphs[OLD], *new = &worker->graphs[NEW];
	struct sort_pair *labels = list_callees(new);
	uint32_t heads[1 + MAX_INLINED_DONORS] = { head };
	size_t count = 1;
	int ret = labels ? 0 : -ENOMEM;

	for (size_t i = 0; ret == 0 && i < old->sites.count && count < ARRAY_SIZE(heads); i++) {
		const struct site *site = &old->sites.items[i];
		size_t last = count_up_to(labels, new->sites.count, key, site->label), spent;
		uint32_t callee = site->callee.function;

		/* Each new site accounts for one old site; the last of a label counts them. */
		spent = last && labels[last - 1].key == site->label ? labels[last - 1].value++
								    : last;
		if ((spent < last && labels[last - 1 - spent].key == site->label) ||
		    callee == PLACE_EXTERNAL || ledger->weights[callee] == 0 ||
		    is_listed(heads, count, callee))
			continue;
		heads[count++] = callee;
		ret = read_old(worker, callee, worker->memo);
	}
	free(labels);
	return ret;
}

static int finish(struct worker *worker, double entries)
{
	const struct carrier *carrier = worker->carrier;
	struct inference inference = { worker->graphs, &carrier->pairing, &carrier->ledger,
				       entries };

	if (!worker->graphs[NEW].nodes.count)
		return 0;
	if (carrier->ledger.kind == TRACE_SAMPLES) {
		emit_samples(worker);
		return 0;
	}
	if (infer(&inference) < 0)
		return -ENOMEM;
	emit_branches(worker);
	return 0;
}

static float share_matched(const struct graph *old, uint32_t own_count)
{
	double matched = 0, total = 0;

	span_foreach (node, old->nodes, ((struct span){ 0, own_count })) {
		total += node->flags & NODE_TRIVIAL ? 0 : node->count;
		matched += node->partner == NODE_NONE ? 0 : node->count;
	}
	return total > 0 ? (float)(matched / total) : 0;
}

int rebuild_pair(struct worker *worker, uint32_t head, float *matched_share)
{
	const struct carrier *carrier = worker->carrier;
	const struct graph *old = &worker->graphs[OLD];
	bool is_twin = carrier->twins[head] != FUNCTION_NONE;
	uint32_t own_count;

	if (start(worker, carrier->pairing.partners[OLD][head], !is_twin) < 0 ||
	    read_old(worker, head, is_twin ? NULL : worker->memo) < 0)
		return -ENOMEM;
	own_count = (uint32_t)old->nodes.count;
	if (is_twin)
		align_equal(worker->graphs);
	else if ((carrier->ledger.kind == TRACE_BRANCHES && read_inlined(worker, head) < 0) ||
		 align(worker->graphs, own_count) < 0)
		return -ENOMEM;
	*matched_share = share_matched(old, own_count);
	copy_entries(worker, head);
	return finish(worker, own_count ? old->nodes.items->arrivals
					: carrier->ledger.accounts[head].entries);
}

int rebuild_newcomer(struct worker *worker, uint32_t head, double entries, const uint32_t *donors,
		     size_t donor_count)
{
	if (start(worker, head, true) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < donor_count && worker->graphs[NEW].nodes.count > 1; i++)
		if (read_old(worker, donors[i], worker->memo) < 0)
			return -ENOMEM;
	return align(worker->graphs, 0) < 0 ? -ENOMEM : finish(worker, entries);
}
