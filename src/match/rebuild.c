/* rebuild.c - a profile for a routine whose code has changed: read, align, infer, write.
 *
 * Code moves between routines when a compiler inlines differently. The old routines that it may
 * have come from are *donors*, and join the old graph.
 */
#include "match/align.h"
#include "match/carrier.h"
#include "match/infer.h"

enum {
	MAX_OLD_ROUTINES = 20,
	/* A donor is read anew for each routine, so one that is this many times larger is not. */
	MAX_DONOR_RATIO = 1024,
};

/* A donor was inlined if more than this share of its counts lies on blocks that were found. */
#define MIN_INLINED_SHARE 0.5

/* The routines in the old graph. */
struct roster {
	uint32_t heads[MAX_OLD_ROUTINES];
	size_t count;
};

/* The roster's count if @head is not on it. */
static size_t roster_index(const struct roster *roster, uint32_t head)
{
	size_t at = 0;

	while (at < roster->count && roster->heads[at] != head)
		at++;
	return at;
}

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

static bool is_too_large(const struct worker *worker, uint32_t donor)
{
	const struct binary *const *binaries = worker->carrier->pairing.binaries;

	return routine_bytes(binaries[OLD], donor) >
	       MAX_DONOR_RATIO * routine_bytes(binaries[NEW],
					       worker->graphs[NEW].nodes.items->place.function);
}

/* Passes over a routine that never ran or is there already, and over any once the graph is full. */
static int add_donor(struct worker *worker, struct roster *roster, uint32_t head)
{
	if (head == FUNCTION_NONE || !ledger_saw(&worker->carrier->ledger, head) ||
	    roster->count == MAX_OLD_ROUTINES || roster_index(roster, head) < roster->count ||
	    is_too_large(worker, head))
		return 0;
	roster->heads[roster->count++] = head;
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
static int read_inlined(struct worker *worker, struct roster *roster)
{
	const struct graph *old = &worker->graphs[OLD], *new = &worker->graphs[NEW];
	struct sort_pair *labels;
	int ret = 0;

	if (worker->carrier->ledger.kind == TRACE_SAMPLES || !new->nodes.count)
		return 0;
	labels = list_callees(new);
	if (!labels)
		return -ENOMEM;
	for (size_t i = 0; ret == 0 && i < old->sites.count; i++)
		if (!cross_off(labels, new->sites.count, old->sites.items[i].label))
			ret = add_donor(worker, roster, old->sites.items[i].callee.function);
	free(labels);
	return ret;
}

/* Adds @donors, and those of their callees that the new routine @head may be or be a part of: the
 * ones that are gone, and the one that it is named after. */
static int read_callers(struct worker *worker, uint32_t head, const uint32_t *donors, size_t count)
{
	const struct pairing *pairing = &worker->carrier->pairing;
	const struct graph *old = &worker->graphs[OLD];
	uint64_t label = pairing_label(pairing, NEW, head);
	struct roster roster = { 0 };
	int ret = 0;

	for (size_t i = 0; ret == 0 && i < count; i++)
		ret = add_donor(worker, &roster, donors[i]);
	for (size_t i = 0; ret == 0 && i < old->sites.count; i++) {
		const struct site *site = &old->sites.items[i];
		uint32_t callee = site->callee.function;

		if (callee != FUNCTION_NONE && site->count > 0 &&
		    (site->label == label || pairing->partners[OLD][callee] == FUNCTION_NONE))
			ret = add_donor(worker, &roster, callee);
	}
	return ret;
}

/* Notes the old routine's calls of the donors whose code has been found in the new one. */
static void note_inlined(struct worker *worker, const struct roster *roster, uint32_t own_count)
{
	const struct pairing *pairing = &worker->carrier->pairing;
	const struct graph *old = &worker->graphs[OLD];
	double surplus[MAX_OLD_ROUTINES + 1] = { 0 }; /* what was found, less what is asked for */

	vec_foreach (node, &old->nodes) {
		uint32_t head = routine_of(pairing->binaries[OLD], node->place.function);

		if (!(node->flags & NODE_TRIVIAL))
			surplus[roster_index(roster, head)] +=
				node->count * (node->has_lent - MIN_INLINED_SHARE);
	}
	vec_foreach (site, &old->sites) {
		uint32_t callee = site->callee.function;
		size_t donor = roster_index(roster, callee);

		if (site->node < own_count && donor > 0 && surplus[donor] > 0 &&
		    pairing->partners[OLD][callee] != FUNCTION_NONE)
			worker_add_outcome(
				worker,
				(struct outcome){ .function = pairing->partners[OLD][callee],
						  .inlined = site->count });
	}
}

static int finish(struct worker *worker, uint32_t own_count, double entries)
{
	const struct carrier *carrier = worker->carrier;
	struct inference inference = { worker->graphs, &carrier->pairing, &carrier->ledger,
				       own_count, entries };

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
	struct roster roster = { { head }, 1 };
	uint32_t own_count;

	if (start(worker, carrier->pairing.partners[OLD][head], !is_twin) < 0 ||
	    read_old(worker, head, is_twin ? NULL : worker->memo) < 0)
		return -ENOMEM;
	own_count = (uint32_t)old->nodes.count;
	if (is_twin)
		align_equal(worker->graphs);
	else if (read_inlined(worker, &roster) < 0 || align(worker->graphs, own_count) < 0)
		return -ENOMEM;
	*matched_share = share_matched(old, own_count);
	copy_entries(worker, head);
	if (roster.count > 1)
		note_inlined(worker, &roster, own_count);
	return finish(worker, own_count,
		      own_count ? old->nodes.items->arrivals
				: carrier->ledger.accounts[head].entries);
}

int rebuild_newcomer(struct worker *worker, uint32_t head, double entries, const uint32_t *donors,
		     size_t donor_count)
{
	if (start(worker, head, true) < 0)
		return -ENOMEM;
	if (worker->graphs[NEW].nodes.count > 1 &&
	    (read_callers(worker, head, donors, donor_count) < 0 || align(worker->graphs, 0) < 0))
		return -ENOMEM;
	return finish(worker, 0, entries);
}
