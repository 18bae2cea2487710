/* emit.c - a new graph's counts as the edges that a run of the new build would have left. */
#include "match/align.h"
#include "match/context.h"

enum {
	/* How far the search for an indirect site's old self goes. */
	MAX_SITES_SEARCHED = 256,
	/* A site without an old self of its own is given no more targets. */
	MAX_SHARED_TARGETS = 256,
};

static const struct place outside = { PLACE_EXTERNAL, 0 };

static void emit(struct match_worker *worker, struct place from, struct place to, double count,
		 double mispreds)
{
	if (count_round(count))
		worker_add_edge(worker, (struct edge){ from, to, count_round(count),
						       count_round(MIN(mispreds, count)) });
}

static struct place place_in(const struct graph *graph, uint32_t node, uint32_t offset)
{
	return (struct place){ graph->nodes.items[node].place.function, offset };
}

static void emit_arc(struct match_worker *worker, const struct arc *arc)
{
	const struct graph *graph = &worker->graphs[NEW];
	const struct arc *old = align_old_arc(worker->graphs, arc);
	double rate = old && old->count > 0 && arc->is_taken ? old->mispreds / old->count : 0;

	if (arc->to != NODE_NONE)
		emit(worker, place_in(graph, arc->from, arc->offset),
		     graph->nodes.items[arc->to].place, arc->count, rate * arc->count);
}

/* The @rank-th of the @sites that are like @site; else the last of them, or NULL. */
static const struct call_site *find_site(const struct graph *graph, struct slice sites,
					 const struct call_site *site, bool by_label,
					 uint32_t *rank)
{
	const struct call_site *found = NULL;

	sites.count = MIN(sites.count, MAX_SITES_SEARCHED);
	slice_foreach (other, graph->sites, sites) {
		if (other->kind != site->kind || (by_label && other->label != site->label))
			continue;
		found = other;
		if (other == site || (*rank)-- == 0)
			break;
	}
	return found;
}

/* The only site of the old graph that has the operand of @site, was seen to go somewhere and lies
 * in a block without a partner; or NULL. */
static const struct call_site *find_stray_site(const struct graph *old,
					       const struct call_site *site)
{
	struct slice sites = { 0, (uint32_t)MIN(old->sites.count, MAX_SITES_SEARCHED) };
	const struct call_site *found = NULL;

	slice_foreach (other, old->sites, sites) {
		if (other->kind != site->kind || other->label != site->label || other->count == 0 ||
		    old->nodes.items[other->node].partner != NODE_NONE)
			continue;
		if (found)
			return NULL;
		found = other;
	}
	return found;
}

/* What the indirect @site was, or NULL. */
static const struct call_site *old_site(const struct graph *graphs, const struct call_site *site)
{
	const struct node *node = &graphs[NEW].nodes.items[site->node];

	for (int by_label = 1; node->partner != NODE_NONE && by_label >= 0; by_label--) {
		uint32_t left = UINT32_MAX, rank;
		const struct call_site *old;

		find_site(&graphs[NEW], node->sites, site, by_label, &left);
		rank = UINT32_MAX - left;
		old = find_site(&graphs[OLD], graphs[OLD].nodes.items[node->partner].sites, site,
				by_label, &rank);
		if (old)
			return old;
	}
	return find_stray_site(&graphs[OLD], site);
}

static const struct cfg *cfg_of(const struct graph *graph, const struct node *node, uint32_t *block)
{
	const struct member *member = graph->members.items;

	while (member->function != node->place.function)
		member++;
	*block = (uint32_t)(node - graph->nodes.items) - member->first_node;
	return member->cfg;
}

/* Whether llvm-bolt lets the indirect jump that ends @from go to @to, other than along an arc. */
static bool may_jump(const struct graph *graph, const struct node *from, const struct node *to)
{
	uint32_t source, target;
	const struct cfg *cfg = cfg_of(graph, from, &source);

	if (cfg != cfg_of(graph, to, &target))
		return to->flags & NODE_ENTRY;
	return (from->flags & NODE_UNKNOWN_JUMP) &&
	       (!cfg->blocks[source].successor_count || cfg_has_edge(cfg, source, target));
}

static bool find_place(const struct match_worker *worker, const struct call_site *site,
		       const struct target *target, struct place *out)
{
	const struct graph *old = &worker->graphs[OLD], *new = &worker->graphs[NEW];
	const struct node *from = &new->nodes.items[site->node];
	uint32_t node;

	if (target->node == NODE_NONE)
		return copy_place(worker->match, target->place, out) &&
		       (out->function != from->place.function || !out->offset);
	node = old->nodes.items[old->nodes.items[target->node].landing].partner;
	if (node == NODE_NONE || !may_jump(new, from, &new->nodes.items[node]))
		return false;
	*out = new->nodes.items[node].place;
	return true;
}

/* A computed goto that is new goes where all of them together go. */
static void emit_shared_targets(struct match_worker *worker, const struct call_site *site)
{
	const struct graph *graph = &worker->graphs[NEW];
	const struct node *node = &graph->nodes.items[site->node];
	uint32_t index;
	const struct cfg *cfg = cfg_of(graph, node, &index);
	const struct block *block = &cfg->blocks[index];
	uint32_t count = MIN(block->successor_count, MAX_SHARED_TARGETS);
	const struct node *first = node - index;
	double total = 0;

	for (uint32_t i = 0; i < count; i++)
		total += first[cfg->successors[block->first_successor + i]].arrivals;
	for (uint32_t i = 0; total > 0 && i < count; i++) {
		const struct node *to = &first[cfg->successors[block->first_successor + i]];

		emit(worker, place_in(graph, site->node, site->offset), to->place,
		     node->count * to->arrivals / total, 0);
	}
}

static void emit_indirect(struct match_worker *worker, const struct call_site *site)
{
	const struct graph *old = &worker->graphs[OLD], *new = &worker->graphs[NEW];
	const struct node *node = &new->nodes.items[site->node];
	const struct call_site *was = old_site(worker->graphs, site);
	struct slice targets;
	double scale;

	if (!was || was->count == 0) {
		if (site->kind == INSN_INDIRECT_JUMP && (node->flags & NODE_UNKNOWN_JUMP))
			emit_shared_targets(worker, site);
		return;
	}
	scale = node->count / old->nodes.items[was->node].count;
	targets = was->targets;
	if (was->is_carried)
		targets.count = MIN(targets.count, MAX_SHARED_TARGETS);
	old->sites.items[was - old->sites.items].is_carried = true;
	slice_foreach (target, old->targets, targets) {
		struct place to;

		if (find_place(worker, site, target, &to))
			emit(worker, place_in(new, site->node, site->offset), to,
			     scale * target->count, scale * target->mispreds);
	}
}

static void emit_site(struct match_worker *worker, const struct call_site *site)
{
	const struct graph *graph = &worker->graphs[NEW];
	double count = graph->nodes.items[site->node].count;

	if (site->kind == INSN_CONDITIONAL)
		count = graph_arc(graph, site->node, NODE_NONE)->count;
	if (insn_is_direct(site->kind))
		emit(worker, place_in(graph, site->node, site->offset), site->callee, count, 0);
	else if (count > 0)
		emit_indirect(worker, site);
}

static void emit_outcomes(struct match_worker *worker, bool has_entries)
{
	const struct graph *graph = &worker->graphs[NEW];

	vec_foreach (member, &graph->members) {
		const struct node *first = &graph->nodes.items[member->first_node];
		struct outcome outcome = { .function = member->function };

		if (has_entries && (first->flags & NODE_START))
			outcome.entries = first->count;
		for (uint32_t i = 0; i < member->cfg->block_count; i++)
			outcome.executed_bytes += first[i].count * first[i].bytes;
		worker_add_outcome(worker, outcome);
	}
}

void emit_branches(struct match_worker *worker)
{
	const struct graph *graph = &worker->graphs[NEW];

	vec_foreach (arc, &graph->arcs)
		emit_arc(worker, arc);
	vec_foreach (site, &graph->sites)
		emit_site(worker, site);
	vec_foreach (node, &graph->nodes)
		if (node->flags & NODE_LANDING_PAD)
			emit(worker, outside, node->place, node->arrivals, 0);
	emit_outcomes(worker, true);
}

/* The samples of blocks without a partner, if they are most of them; else 0. */
static double homeless_samples(const struct graph *old)
{
	double homeless = 0, all = 0;

	vec_foreach (node, &old->nodes) {
		all += node->count;
		homeless += node->partner == NODE_NONE ? node->count : 0;
	}
	return homeless > all / 2 ? homeless : 0;
}

static double room_in(const struct node *node)
{
	return node->is_exclusive || (node->flags & NODE_COLD) ? 0 : node->bytes;
}

/* A routine would look cold without those samples, so its new code shares them by size. */
void emit_samples(struct match_worker *worker)
{
	const struct graph *old = &worker->graphs[OLD];
	double homeless = homeless_samples(old), room = 0;

	vec_foreach (node, &worker->graphs[NEW].nodes)
		room += room_in(node);
	vec_foreach (node, &worker->graphs[NEW].nodes) {
		if (node->is_exclusive) {
			node->count = old->nodes.items[node->partner].count;
		} else if (room_in(node) > 0) {
			node->count = (double)count_round(homeless * room_in(node) / room);
			homeless = MAX(homeless - node->count, 0);
			room -= room_in(node);
		}
		emit(worker, node->place, outside, node->count, 0);
	}
	emit_outcomes(worker, false);
}
