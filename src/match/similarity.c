/* similarity.c - blends a block's own code with the evidence of its successors and predecessors. */
#include "match/similarity.h"

/* The shares of the score. Layout only breaks ties. */
#define SHARE_CODE 0.4F
#define SHARE_SUCCESSORS 0.3F
#define SHARE_PREDECESSORS 0.3F
#define SHARE_LAYOUT 0.04F

/* What a pair of neighbours is worth, where partners are worth 1. */
#define WORTH_BEYOND 0.8F /* partners one step on, as when a block was cut in two */
#define WORTH_OPEN 0.6F	  /* times their similarity, while both may yet become partners */
#define WORTH_TAKEN 0.4F  /* likewise, if one has another: compilers copy and merge blocks */

/* Two decisions that ask the same question are the same way round, unless successors differ. */
#define BIAS_SAME_QUESTION 0.25F

enum {
	MAX_TRIVIAL_BLOCKS = 4,
	MAX_COMPARED_SOURCES = 3,
};

static unsigned shared_bits(const uint64_t *a, const uint64_t *b)
{
	unsigned sum = 0;

	for (size_t i = 0; i < SIGNATURE_WORDS; i++)
		sum += bits_set(a[i] & b[i]);
	return sum;
}

static float test_similarity(const struct node *old, const struct node *new)
{
	static const float worth[2][LEVEL_COUNT] = { { 0.15F, 0.3F, 0.15F, 0.05F },
						     { 0.1F, 0.1F, 0.1F, 0.05F } };
	float sum = 0;

	for (size_t i = 0; i < ARRAY_SIZE(worth); i++)
		for (int level = 0; level < LEVEL_COUNT; level++)
			sum += old->tests[i][level] == new->tests[i][level] ? worth[i][level] : 0;
	return sum;
}

float similarity_of_code(const struct node *old, const struct node *new)
{
	float bits = (float)(old->signature_bits + new->signature_bits);
	float similarity =
		bits > 0 ? 2 * (float)shared_bits(old->signature, new->signature) / bits : 1;

	if (old->shape == SHAPE_DECISION && new->shape == SHAPE_DECISION)
		return (similarity + test_similarity(old, new)) / 2;
	return old->shape == new->shape ? similarity : 0.8F * similarity;
}

static float neighbour_worth(const struct graph *graphs, uint32_t old_index, uint32_t new_index)
{
	const struct node *old = &graphs[OLD].nodes.items[old_index];
	const struct node *new = &graphs[NEW].nodes.items[new_index];
	bool is_open = old->partner == NODE_NONE && new->partner == NODE_NONE;

	if (new->partner == old_index)
		return 1;
	return similarity_of_code(old, new) * (is_open ? WORTH_OPEN : WORTH_TAKEN);
}

static float arc_worth(const struct graph *graphs, const struct arc *old_arc,
		       const struct arc *new_arc)
{
	uint32_t old = graph_landing(&graphs[OLD], old_arc), old_fork;
	uint32_t new = graph_landing(&graphs[NEW], new_arc), new_fork;
	float near, far;

	if (old == NODE_NONE || new == NODE_NONE)
		return old == new ? 1 : 0;
	old_fork = graphs[OLD].nodes.items[old].fork;
	new_fork = graphs[NEW].nodes.items[new].fork;
	near = neighbour_worth(graphs, old, new);
	if (near == 1 || (old_fork == old && new_fork == new))
		return near;
	far = WORTH_BEYOND * neighbour_worth(graphs, old_fork, new_fork);
	return MAX(near, far);
}

bool similarity_arcs_agree(const struct graph *graphs, const struct arc *old, const struct arc *new)
{
	return arc_worth(graphs, old, new) >= WORTH_BEYOND;
}

static bool is_source(const struct graph *graph, uint32_t from, uint32_t to)
{
	slice_foreach (source, graph->sources, similarity_few(graph->nodes.items[to].sources))
		if (graph->arcs.items[*source].from == from)
			return true;
	return false;
}

/* The share of the first cases whose partners are cases of the old switch. */
static float switch_worth(const struct graph *graphs, uint32_t old, const struct node *new)
{
	struct slice arcs = similarity_few(new->arcs);
	float sum = 0;

	slice_foreach (arc, graphs[NEW].arcs, arcs) {
		uint32_t partner =
			graphs[NEW].nodes.items[graph_landing(&graphs[NEW], arc)].partner;

		sum += partner == NODE_NONE ? WORTH_OPEN / 2
					    : (float)is_source(&graphs[OLD], old, partner);
	}
	return sum / (float)arcs.count;
}

static float decision_worth(const struct graph *graphs, const struct node *old,
			    const struct node *new, bool *is_crossed)
{
	const struct arc *a = &graphs[OLD].arcs.items[old->arcs.first];
	const struct arc *b = &graphs[NEW].arcs.items[new->arcs.first];
	float straight = (arc_worth(graphs, a, b) + arc_worth(graphs, a + 1, b + 1)) / 2;
	float crossed = (arc_worth(graphs, a, b + 1) + arc_worth(graphs, a + 1, b)) / 2;

	if (old->question == new->question)
		crossed -= BIAS_SAME_QUESTION;
	*is_crossed = crossed > straight;
	return MAX(straight, crossed);
}

/* For blocks of different shapes: one may be the first part of what the other is. */
static float fork_worth(const struct graph *graphs, const struct node *old, const struct node *new)
{
	bool is_crossed;

	old = &graphs[OLD].nodes.items[old->fork];
	new = &graphs[NEW].nodes.items[new->fork];
	if (old->shape != SHAPE_DECISION || new->shape != SHAPE_DECISION)
		return 0;
	return decision_worth(graphs, old, new, &is_crossed) / 2;
}

static float successor_worth(const struct graph *graphs, uint32_t old_index, const struct node *new,
			     bool *is_crossed)
{
	const struct node *old = &graphs[OLD].nodes.items[old_index];

	if (old->shape != new->shape)
		return fork_worth(graphs, old, new);
	if (old->shape == SHAPE_DECISION)
		return decision_worth(graphs, old, new, is_crossed);
	if (old->shape == SHAPE_STRAIGHT)
		return arc_worth(graphs, &graphs[OLD].arcs.items[old->arcs.first],
				 &graphs[NEW].arcs.items[new->arcs.first]);
	if (old->shape == SHAPE_SWITCH)
		return switch_worth(graphs, old_index, new);
	return WORTH_OPEN * similarity_of_code(old, new);
}

/* How well the partner of @arc's source leads to @old the way that @arc does. */
static float source_worth(const struct graph *graphs, const struct arc *arc, uint32_t old)
{
	const struct node *from = &graphs[NEW].nodes.items[arc->from], *partner;
	size_t way = (size_t)(arc - &graphs[NEW].arcs.items[from->arcs.first]) ^ from->is_crossed;
	struct slice arcs;

	if (from->partner == NODE_NONE)
		return 0;
	partner = &graphs[OLD].nodes.items[from->partner];
	if (partner->shape == SHAPE_SWITCH) /* which says little of the case */
		return is_source(&graphs[OLD], from->partner, old) ? WORTH_BEYOND : 0;
	arcs = partner->arcs;
	if (partner->shape == SHAPE_DECISION && from->shape == SHAPE_DECISION)
		arcs = (struct slice){ arcs.first + (uint32_t)way, 1 };
	slice_foreach (old_arc, graphs[OLD].arcs, arcs) {
		uint32_t landing = graph_landing(&graphs[OLD], old_arc);

		if (landing == old)
			return 1;
		if (landing != NODE_NONE && graphs[OLD].nodes.items[landing].fork == old)
			return WORTH_BEYOND;
	}
	return 0;
}

/* Looks past a straight predecessor, which may be the first half of what was one block. */
static float incoming_worth(const struct graph *graphs, const struct arc *arc, uint32_t old)
{
	const struct graph *graph = &graphs[NEW];
	const struct node *from = &graph->nodes.items[arc->from];
	float best = source_worth(graphs, arc, old);

	if (best > 0 || from->shape != SHAPE_STRAIGHT)
		return best;
	slice_foreach (source, graph->sources, similarity_few(from->sources)) {
		float worth = WORTH_BEYOND * source_worth(graphs, &graph->arcs.items[*source], old);

		best = MAX(best, worth);
	}
	return best;
}

static float similar_source_worth(const struct graph *graphs, const struct node *old,
				  const struct node *new)
{
	float best = 0;

	for (uint32_t i = 0; i < MIN(old->sources.count, MAX_COMPARED_SOURCES); i++) {
		for (uint32_t j = 0; j < MIN(new->sources.count, MAX_COMPARED_SOURCES); j++) {
			uint32_t a = graphs[OLD].sources.items[old->sources.first + i];
			uint32_t b = graphs[NEW].sources.items[new->sources.first + j];
			float worth = neighbour_worth(graphs, graphs[OLD].arcs.items[a].from,
						      graphs[NEW].arcs.items[b].from);

			/* Partners here are ones that reach the two by different ways. */
			best = MAX(best, worth < 1 ? worth : 0);
		}
	}
	return best;
}

static float predecessor_worth(const struct graph *graphs, uint32_t old_index,
			       const struct node *new)
{
	const struct node *old = &graphs[OLD].nodes.items[old_index];
	const struct graph *graph = &graphs[NEW];
	struct slice sources = similarity_few(new->sources);
	float best = 0, sum = 0;

	if (old->flags & new->flags & NODE_START)
		return 1;
	if (!old->sources.count && !sources.count)
		return WORTH_OPEN * similarity_of_code(old, new);
	slice_foreach (source, graph->sources, sources) {
		float worth = incoming_worth(graphs, &graph->arcs.items[*source], old_index);

		best = MAX(best, worth);
		sum += worth;
	}
	if (best == 0)
		return similar_source_worth(graphs, old, new);
	return 0.8F * best +
	       0.2F * sum / (float)MAX(sources.count, similarity_few(old->sources).count);
}

uint32_t similarity_beside(const struct graph *graph, uint32_t index, int step)
{
	for (int i = 0; i <= MAX_TRIVIAL_BLOCKS; i++) {
		index += (uint32_t)step;
		if (index >= graph->nodes.count)
			break;
		if (!(graph->nodes.items[index].flags & NODE_TRIVIAL))
			return index;
	}
	return NODE_NONE;
}

static float layout_worth(const struct graph *graphs, uint32_t old, uint32_t new, int step)
{
	uint32_t old_next = similarity_beside(&graphs[OLD], old, step);
	uint32_t new_next = similarity_beside(&graphs[NEW], new, step);

	return (float)(old_next != NODE_NONE && new_next != NODE_NONE &&
		       graphs[NEW].nodes.items[new_next].partner == old_next);
}

struct similarity similarity_of(const struct graph *graphs, uint32_t old, uint32_t new)
{
	const struct node *node = &graphs[NEW].nodes.items[new];
	struct similarity similarity = { 0 };

	similarity.score =
		SHARE_CODE * similarity_of_code(&graphs[OLD].nodes.items[old], node) +
		SHARE_SUCCESSORS * successor_worth(graphs, old, node, &similarity.is_crossed) +
		SHARE_PREDECESSORS * predecessor_worth(graphs, old, node) +
		SHARE_LAYOUT * (layout_worth(graphs, old, new, -1) +
				layout_worth(graphs, old, new, 1) / 2);
	return similarity;
}
