/* align.c - pairs the surest blocks first, and lets each pair vouch for its neighbours.
 *
 * A node is compared only with those that share a rare key with it or lie next to the partner of a
 * neighbour, and is looked at again only when a neighbour has found a partner.
 */
#include "match/align.h"

#include "match/similarity.h"

enum {
	/* A key that more open nodes share proposes none of them. */
	MAX_NODES_PER_KEY = 8,
	MAX_CANDIDATES = 48,
};

/* The lead over the runner-up, without which a match is ambiguous. */
#define MIN_LEAD 0.02F

/* A block is offered one that is merely alike before it is forced onto a poor partner. */
static const struct pass {
	float min_score;
	bool is_exclusive;
} passes[] = {
	{ 0.74F, true }, { 0.65F, true }, { 0.55F, true },  { 0.7F, false },
	{ 0.6F, false }, { 0.4F, true },  { 0.45F, false },
};

/* The last pass gives up partners that never ran for ones that did; see relieve_idle(). */
static const struct pass relief = { 0.5F, false };

/* Pairs of keys and nodes, sorted. Half of a key is enough, and sorts twice as fast. */
VEC_STRUCT(key_index, struct sort_pair);

struct aligner {
	struct graph *graphs;
	uint32_t own_count;
	const struct pass *pass;
	bool has_branches; /* the old counts are not those of plain samples */
	/* The keys of the open nodes: by side for the exclusive passes, and all old ones. */
	struct key_index indices[SIDE_COUNT], shared_index;
	/* A ring of the new nodes to look at, each at most once. */
	uint32_t *queue;
	uint64_t *queued;
	size_t next, waiting;
};

/* The nodes of `side` that one of the other side might be. */
struct candidates {
	const struct aligner *aligner;
	enum side side;
	uint32_t nodes[MAX_CANDIDATES];
	size_t count;
};

struct choice {
	uint32_t node;
	struct similarity similarity;
	float runner_up;
};

const struct arc *align_old_arc(const struct graph *graphs, const struct arc *arc)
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

static bool is_open(const struct aligner *aligner, enum side side, uint32_t index)
{
	const struct node *node = &aligner->graphs[side].nodes.items[index];

	if (node->flags & NODE_TRIVIAL)
		return false;
	if (side == OLD && !aligner->pass->is_exclusive)
		return aligner->pass != &relief || node->count > 0;
	if (aligner->pass == &relief)
		return !align_partner_ran(aligner->graphs, node);
	return node->partner == NODE_NONE && (side == NEW || index < aligner->own_count);
}

static void propose(struct candidates *candidates, uint32_t index)
{
	if (index == NODE_NONE || candidates->count == MAX_CANDIDATES ||
	    !is_open(candidates->aligner, candidates->side, index))
		return;
	for (size_t i = 0; i < candidates->count; i++)
		if (candidates->nodes[i] == index)
			return;
	candidates->nodes[candidates->count++] = index;
}

/* Calls visit() for what follows @index: its successors, and where each of those forks. */
static void visit_after(const struct graph *graph, uint32_t index,
			void (*visit)(void *context, uint32_t index), void *context)
{
	slice_foreach (arc, graph->arcs, similarity_few(graph->nodes.items[index].arcs)) {
		uint32_t landing = graph_landing(graph, arc);

		if (landing == NODE_NONE)
			continue;
		visit(context, landing);
		if (graph->nodes.items[landing].fork != landing)
			visit(context, graph->nodes.items[landing].fork);
	}
}

/* Likewise for its predecessors, and for those of the straight ones among them. */
static void visit_before(const struct graph *graph, uint32_t index,
			 void (*visit)(void *context, uint32_t index), void *context)
{
	slice_foreach (source, graph->sources, similarity_few(graph->nodes.items[index].sources)) {
		const struct node *from = &graph->nodes.items[graph->arcs.items[*source].from];

		visit(context, graph->arcs.items[*source].from);
		if (from->shape == SHAPE_STRAIGHT && from->sources.count == 1)
			visit(context,
			      graph->arcs.items[graph->sources.items[from->sources.first]].from);
	}
}

static void propose_visited(void *candidates, uint32_t index)
{
	propose(candidates, index);
}

static uint32_t partner_for(const struct candidates *candidates, uint32_t index)
{
	const struct graph *graph = &candidates->aligner->graphs[!candidates->side];

	return index == NODE_NONE ? NODE_NONE : graph->nodes.items[index].partner;
}

static void propose_after_partner(void *context, uint32_t index)
{
	struct candidates *candidates = context;
	uint32_t partner = partner_for(candidates, index);

	if (partner != NODE_NONE)
		visit_after(&candidates->aligner->graphs[candidates->side], partner,
			    propose_visited, candidates);
}

static void propose_before_partner(void *context, uint32_t index)
{
	struct candidates *candidates = context;
	uint32_t partner = partner_for(candidates, index);

	if (partner != NODE_NONE)
		visit_before(&candidates->aligner->graphs[candidates->side], partner,
			     propose_visited, candidates);
}

static void propose_by_key(struct candidates *candidates, uint32_t key)
{
	const struct aligner *aligner = candidates->aligner;
	const struct key_index *index = aligner->pass->is_exclusive
						? &aligner->indices[candidates->side]
						: &aligner->shared_index;
	size_t end = count_up_to(index->items, index->count, key, key);

	if (end > MAX_NODES_PER_KEY && index->items[end - MAX_NODES_PER_KEY - 1].key == key)
		return;
	for (; end && index->items[end - 1].key == key; end--)
		propose(candidates, (uint32_t)index->items[end - 1].value);
}

static void gather(struct candidates *candidates, uint32_t index)
{
	const struct graph *graph = &candidates->aligner->graphs[!candidates->side];
	const struct graph *other = &candidates->aligner->graphs[candidates->side];

	if (!index)
		propose(candidates, 0);
	visit_before(graph, index, propose_after_partner, candidates);
	visit_after(graph, index, propose_before_partner, candidates);
	for (int step = -1; step <= 1; step += 2) {
		uint32_t partner = partner_for(candidates, similarity_beside(graph, index, step));

		if (partner != NODE_NONE)
			propose(candidates, similarity_beside(other, partner, -step));
	}
	slice_foreach (key, graph->keys, graph->nodes.items[index].keys)
		propose_by_key(candidates, (uint32_t)*key);
}

/* The best node of @side for the node @index of the other one. */
static struct choice choose(const struct aligner *aligner, enum side side, uint32_t index)
{
	struct candidates candidates = { .aligner = aligner, .side = side };
	struct choice choice = { .node = NODE_NONE };

	gather(&candidates, index);
	for (size_t i = 0; i < candidates.count; i++) {
		uint32_t other = candidates.nodes[i];
		struct similarity similarity =
			side == OLD ? similarity_of(aligner->graphs, other, index)
				    : similarity_of(aligner->graphs, index, other);

		/* Of two that are alike, one that never ran has no odds to lend. */
		if (!aligner->pass->is_exclusive &&
		    aligner->graphs[OLD].nodes.items[other].count == 0)
			similarity.score -= 2 * MIN_LEAD;
		choice.runner_up =
			MAX(choice.runner_up, MIN(similarity.score, choice.similarity.score));
		if (similarity.score > choice.similarity.score) {
			choice.node = other;
			choice.similarity = similarity;
		}
	}
	return choice;
}

static bool is_clear(const struct choice *choice)
{
	return choice->similarity.score >= choice->runner_up + MIN_LEAD;
}

static void enqueue(void *context, uint32_t index)
{
	struct aligner *aligner = context;

	if (index == NODE_NONE || bitmap_has(aligner->queued, index) ||
	    !is_open(aligner, NEW, index))
		return;
	bitmap_add(aligner->queued, index);
	aligner->queue[(aligner->next + aligner->waiting++) % aligner->graphs[NEW].nodes.count] =
		index;
}

static uint32_t dequeue(struct aligner *aligner)
{
	uint32_t index = aligner->queue[aligner->next];

	aligner->next = (aligner->next + 1) % aligner->graphs[NEW].nodes.count;
	aligner->waiting--;
	aligner->queued[index / 64] &= ~((uint64_t)1 << index % 64);
	return index;
}

static void enqueue_busy_ways(struct aligner *aligner, const struct node *node)
{
	const struct graph *graph = &aligner->graphs[NEW];

	slice_foreach (arc, graph->arcs, node->arcs) {
		const struct arc *old = align_old_arc(aligner->graphs, arc);

		if (node->shape == SHAPE_STRAIGHT || (old && old->count > 0))
			enqueue(aligner, graph_landing(graph, arc));
	}
}

static void consider(struct aligner *aligner, uint32_t index)
{
	struct graph *graph = &aligner->graphs[NEW];
	struct node *node = &graph->nodes.items[index];
	struct choice choice = choose(aligner, OLD, index);

	if (choice.similarity.score < aligner->pass->min_score) {
		if (aligner->pass == &relief && node->shape == SHAPE_STRAIGHT &&
		    graph->nodes.items[node->fork].shape != SHAPE_STRAIGHT)
			enqueue(aligner, node->fork);
		return;
	}
	if (aligner->pass->is_exclusive) {
		struct choice back;

		if (!is_clear(&choice))
			return;
		back = choose(aligner, NEW, choice.node);
		if (back.node == index ? !is_clear(&back)
				       : back.similarity.score + MIN_LEAD > choice.similarity.score)
			return;
		aligner->graphs[OLD].nodes.items[choice.node].partner = index;
	}
	node->partner = choice.node;
	node->is_exclusive = aligner->pass->is_exclusive;
	node->is_ambiguous = !is_clear(&choice);
	node->is_crossed = choice.similarity.is_crossed;
	if (aligner->pass == &relief) {
		enqueue_busy_ways(aligner, node);
		return;
	}
	visit_after(graph, index, enqueue, aligner);
	visit_before(graph, index, enqueue, aligner);
	enqueue(aligner, similarity_beside(graph, index, 1));
	enqueue(aligner, similarity_beside(graph, index, -1));
}

static int make_index(const struct aligner *aligner, enum side side, struct key_index *index)
{
	const struct graph *graph = &aligner->graphs[side];

	index->count = 0;
	for (uint32_t i = 0; i < graph->nodes.count; i++) {
		if (!is_open(aligner, side, i))
			continue;
		slice_foreach (key, graph->keys, graph->nodes.items[i].keys)
			if (vec_push(index, (struct sort_pair){ (uint32_t)*key, i }) < 0)
				return -ENOMEM;
	}
	return sort_pairs(index->items, index->count);
}

/* The exclusive passes only ever close nodes, so their indices need to be sorted only once. */
static int update_index(struct aligner *aligner, enum side side)
{
	struct key_index *index = &aligner->indices[side];
	size_t count = 0;

	if (!index->count)
		return make_index(aligner, side, index);
	for (size_t i = 0; i < index->count; i++)
		if (is_open(aligner, side, (uint32_t)index->items[i].value))
			index->items[count++] = index->items[i];
	index->count = count;
	return 0;
}

static int make_indices(struct aligner *aligner)
{
	if (!aligner->pass->is_exclusive)
		return aligner->shared_index.count
			       ? 0
			       : make_index(aligner, OLD, &aligner->shared_index);
	if (update_index(aligner, OLD) < 0)
		return -ENOMEM;
	return update_index(aligner, NEW);
}

/* Adds each open node's fingerprint, with twice its index plus its side. */
static int list_fingerprints(const struct aligner *aligner, enum side side,
			     struct key_index *prints)
{
	const struct graph *graph = &aligner->graphs[side];

	for (uint32_t i = 0; i < graph->nodes.count; i++)
		if (is_open(aligner, side, i) &&
		    vec_push(prints, (struct sort_pair){ (uint32_t)graph_fingerprint(graph, i),
							 2ULL * i + side }) < 0)
			return -ENOMEM;
	return 0;
}

/* Most nodes have not changed. Those that alone have their fingerprint need no scoring. */
static int pair_unchanged(struct aligner *aligner)
{
	struct graph *graphs = aligner->graphs;
	struct key_index prints = { 0 };
	int ret = -ENOMEM;

	if (list_fingerprints(aligner, OLD, &prints) < 0 ||
	    list_fingerprints(aligner, NEW, &prints) < 0 ||
	    sort_pairs(prints.items, prints.count) < 0)
		goto out;
	for (size_t first = 0, end = 0; first < prints.count; first = end) {
		const struct sort_pair *pair = &prints.items[first];

		while (end < prints.count && prints.items[end].key == pair->key)
			end++;
		if (end - first != 2 || pair[0].value % 2 != OLD || pair[1].value % 2 != NEW)
			continue;
		graphs[OLD].nodes.items[pair[0].value / 2].partner = (uint32_t)(pair[1].value / 2);
		graphs[NEW].nodes.items[pair[1].value / 2].partner = (uint32_t)(pair[0].value / 2);
		graphs[NEW].nodes.items[pair[1].value / 2].is_exclusive = true;
	}
	ret = 0;
out:
	vec_free(&prints);
	return ret;
}

static void enqueue_ways(struct aligner *aligner, const struct node *node)
{
	const struct graph *graph = &aligner->graphs[NEW];

	slice_foreach (arc, graph->arcs, node->arcs)
		enqueue(aligner, graph_landing(graph, arc));
}

/* Queues the open nodes, but for those that only code which never ran leads to. */
static void enqueue_live(struct aligner *aligner)
{
	const struct graph *graph = &aligner->graphs[NEW];

	aligner->next = 0;
	for (uint32_t i = 0; i < graph->nodes.count; i++) {
		const struct node *node = &graph->nodes.items[i];

		if (align_partner_ran(aligner->graphs, node))
			enqueue_ways(aligner, node);
		else if (!node->sources.count || (node->flags & NODE_ENTRY))
			enqueue(aligner, i);
	}
	for (size_t i = 0; i < aligner->waiting; i++)
		enqueue_ways(aligner, &graph->nodes.items[aligner->queue[i]]);
}

static int run_pass(struct aligner *aligner)
{
	if (aligner->pass->is_exclusive && !aligner->own_count)
		return 0;
	if (aligner->has_branches)
		enqueue_live(aligner);
	else
		for (uint32_t i = 0; i < aligner->graphs[NEW].nodes.count; i++)
			enqueue(aligner, i);
	if (aligner->waiting && make_indices(aligner) < 0)
		return -ENOMEM;
	while (aligner->waiting)
		consider(aligner, dequeue(aligner));
	return 0;
}

/* An own node that only one new node is like, and that has no partner, is that one's after all. */
static int promote(struct graph *graphs, uint32_t own_count)
{
	uint32_t *claimants = calloc((size_t)own_count + 1, sizeof(*claimants));

	if (!claimants)
		return -ENOMEM;
	vec_foreach (node, &graphs[NEW].nodes)
		claimants[MIN(node->partner, own_count)]++;
	for (uint32_t i = 0; i < graphs[NEW].nodes.count; i++) {
		struct node *node = &graphs[NEW].nodes.items[i];

		if (node->partner < own_count && claimants[node->partner] == 1 &&
		    !node->is_ambiguous) {
			graphs[OLD].nodes.items[node->partner].partner = i;
			node->is_exclusive = true;
		}
	}
	free(claimants);
	return 0;
}

/*
 * A routine often holds copies of some code, such as one loop for each value of a constant, of
 * which only one ran. They are easily confused. So where a way that was busy now leads to a node
 * whose partner never ran, the node looks for one that is alike and did.
 */
static int relieve_idle(struct aligner *aligner)
{
	aligner->pass = &relief;
	vec_foreach (node, &aligner->graphs[NEW].nodes)
		if (align_partner_ran(aligner->graphs, node))
			enqueue_busy_ways(aligner, node);
	if (aligner->waiting && make_index(aligner, OLD, &aligner->shared_index) < 0)
		return -ENOMEM;
	while (aligner->waiting)
		consider(aligner, dequeue(aligner));
	return 0;
}

/* Judges each pair again, now that its neighbours have their partners too. */
static void review(struct graph *graphs)
{
	for (uint32_t i = 0; i < graphs[NEW].nodes.count; i++) {
		struct node *node = &graphs[NEW].nodes.items[i];
		struct similarity similarity;

		if (node->partner == NODE_NONE)
			continue;
		similarity = similarity_of(graphs, node->partner, i);
		graphs[OLD].nodes.items[node->partner].has_lent = true;
		node->is_crossed = similarity.is_crossed;
		node->confidence = MIN(similarity.score, 1);
	}
}

int align(struct graph *graphs, uint32_t own_count, enum trace_kind kind)
{
	struct aligner aligner = { .graphs = graphs,
				   .own_count = own_count,
				   .pass = passes,
				   .has_branches = kind == TRACE_BRANCHES };
	int ret = -ENOMEM;

	if (!graphs[OLD].nodes.count || !graphs[NEW].nodes.count)
		return 0;
	aligner.queue = calloc(graphs[NEW].nodes.count, sizeof(*aligner.queue));
	aligner.queued = bitmap_new(graphs[NEW].nodes.count);
	if (!aligner.queue || !aligner.queued)
		goto out;
	if (aligner.has_branches && pair_unchanged(&aligner) < 0)
		goto out;
	for (aligner.pass = passes; aligner.pass < passes + ARRAY_SIZE(passes); aligner.pass++)
		if (run_pass(&aligner) < 0)
			goto out;
	if (promote(graphs, own_count) < 0 || (aligner.has_branches && relieve_idle(&aligner) < 0))
		goto out;
	review(graphs);
	ret = 0;
out:
	vec_free(&aligner.shared_index);
	vec_free(&aligner.indices[OLD]);
	vec_free(&aligner.indices[NEW]);
	free(aligner.queue);
	free(aligner.queued);
	return ret;
}

void align_equal(struct graph *graphs)
{
	for (uint32_t i = 0; i < graphs[NEW].nodes.count; i++) {
		struct node *node = &graphs[NEW].nodes.items[i];

		node->partner = graphs[OLD].nodes.items[i].partner = i;
		node->is_exclusive = true;
		node->confidence = 1;
	}
}
