/* flow.c - minimum-cost flow by successive shortest paths.
 *
 * Every arc starts at its target, which costs nothing and leaves some vertices with a surplus.
 * Each surplus then moves to the nearest shortage. Potentials keep all costs non-negative, so the
 * search is Dijkstra's, and it stops at that shortage, which is seldom more than a few arcs away.
 */
#include "infer/flow.h"

struct vertex {
	int64_t surplus, potential, distance;
	uint32_t first_end; /* its ends reach to the next vertex's */
	uint32_t came_by;   /* an end */
	uint32_t search;    /* the last one that reached it */
};

struct heap_entry {
	int64_t distance;
	uint32_t vertex;
};

/* An *end* is an arc's index times two, plus one if it is entered against its direction. */
struct solver {
	struct flow_arc *arcs;
	struct vertex *vertices;
	uint32_t *ends;
	struct heap_entry *heap;
	size_t heap_count;
	uint32_t *settled;
	size_t settled_count;
	uint32_t search;
	int64_t steps_left;
};

/* What can be sent through an end at one price. */
struct residual {
	int64_t room, cost;
	uint32_t to;
};

static struct residual residual_of(const struct solver *solver, uint32_t end)
{
	const struct flow_arc *arc = &solver->arcs[end / 2];
	int64_t excess = arc->flow - arc->target;

	if (end % 2 == 0)
		return excess < 0 ? (struct residual){ -excess, -(int64_t)arc->cost_below, arc->to }
				  : (struct residual){ INT64_MAX, arc->cost_above, arc->to };
	return excess > 0 ? (struct residual){ excess, -(int64_t)arc->cost_above, arc->from }
			  : (struct residual){ arc->flow, arc->cost_below, arc->from };
}

static void push(struct solver *solver, struct heap_entry entry)
{
	size_t at = solver->heap_count++;

	for (; at && solver->heap[(at - 1) / 2].distance > entry.distance; at = (at - 1) / 2)
		solver->heap[at] = solver->heap[(at - 1) / 2];
	solver->heap[at] = entry;
}

static struct heap_entry pop(struct solver *solver)
{
	struct heap_entry *heap = solver->heap, top = heap[0], last = heap[--solver->heap_count];
	size_t at = 0;

	for (size_t child; (child = 2 * at + 1) < solver->heap_count; at = child) {
		child += child + 1 < solver->heap_count &&
			 heap[child + 1].distance < heap[child].distance;
		if (heap[child].distance >= last.distance)
			break;
		heap[at] = heap[child];
	}
	heap[at] = last;
	return top;
}

static void relax(struct solver *solver, const struct vertex *vertex)
{
	for (uint32_t i = vertex->first_end; i < vertex[1].first_end; i++) {
		struct residual residual = residual_of(solver, solver->ends[i]);
		struct vertex *next = &solver->vertices[residual.to];
		int64_t distance =
			vertex->distance + residual.cost + vertex->potential - next->potential;

		if (!residual.room ||
		    (next->search == solver->search && next->distance <= distance))
			continue;
		next->search = solver->search;
		next->distance = distance;
		next->came_by = solver->ends[i];
		push(solver, (struct heap_entry){ distance, residual.to });
	}
	solver->steps_left -= vertex[1].first_end - vertex->first_end;
}

/* There always is one: flow that has come here can at worst go back. */
static uint32_t nearest_shortage(struct solver *solver, uint32_t source)
{
	struct heap_entry entry = { 0, source };

	solver->vertices[source].search = ++solver->search;
	solver->vertices[source].distance = 0;
	solver->heap_count = solver->settled_count = 0;
	for (; solver->vertices[entry.vertex].surplus >= 0; entry = pop(solver)) {
		if (entry.distance > solver->vertices[entry.vertex].distance)
			continue;
		solver->settled[solver->settled_count++] = entry.vertex;
		relax(solver, &solver->vertices[entry.vertex]);
	}
	for (size_t i = 0; i < solver->settled_count; i++) {
		struct vertex *vertex = &solver->vertices[solver->settled[i]];

		vertex->potential += vertex->distance - entry.distance;
	}
	return entry.vertex;
}

static uint32_t came_from(const struct solver *solver, uint32_t vertex)
{
	return residual_of(solver, solver->vertices[vertex].came_by ^ 1).to;
}

static void send_surplus(struct solver *solver, uint32_t source)
{
	struct vertex *vertices = solver->vertices;
	uint32_t sink = nearest_shortage(solver, source);
	int64_t amount = MIN(vertices[source].surplus, -vertices[sink].surplus);

	for (uint32_t at = sink; at != source; at = came_from(solver, at)) {
		struct residual residual = residual_of(solver, vertices[at].came_by);

		amount = MIN(amount, residual.room);
	}
	for (uint32_t at = sink; at != source; at = came_from(solver, at))
		solver->arcs[vertices[at].came_by / 2].flow +=
			vertices[at].came_by % 2 ? -amount : amount;
	vertices[source].surplus -= amount;
	vertices[sink].surplus += amount;
}

static void index_arcs(struct solver *solver, struct flow_network *arcs, uint32_t vertex_count)
{
	struct vertex *vertices = solver->vertices;

	vec_foreach (arc, arcs) {
		arc->flow = arc->target;
		vertices[arc->from].surplus -= arc->flow;
		vertices[arc->to].surplus += arc->flow;
		vertices[arc->from].first_end++;
		vertices[arc->to].first_end++;
	}
	for (uint32_t i = 0; i < vertex_count; i++)
		vertices[i + 1].first_end += vertices[i].first_end;
	for (uint32_t i = 0; i < arcs->count; i++) {
		solver->ends[--vertices[arcs->items[i].from].first_end] = 2 * i;
		solver->ends[--vertices[arcs->items[i].to].first_end] = 2 * i + 1;
	}
}

int flow_solve(struct flow_network *arcs, uint32_t vertex_count)
{
	struct solver solver = {
		.arcs = arcs->items,
		.vertices = calloc((size_t)vertex_count + 1, sizeof(*solver.vertices)),
		.ends = reallocarray(NULL, 2 * arcs->count + 1, sizeof(*solver.ends)),
		.heap = reallocarray(NULL, 2 * arcs->count + 1, sizeof(*solver.heap)),
		.settled = reallocarray(NULL, (size_t)vertex_count + 1, sizeof(*solver.settled)),
		.steps_left = FLOW_MAX_STEPS_PER_ARC * (int64_t)arcs->count,
	};
	int ret = -ENOMEM;

	if (!solver.vertices || !solver.ends || !solver.heap || !solver.settled)
		goto out;
	index_arcs(&solver, arcs, vertex_count);
	for (uint32_t i = 0; i < vertex_count; i++)
		while (solver.vertices[i].surplus > 0 && solver.steps_left > 0)
			send_surplus(&solver, i);
	ret = 0;
out:
	free(solver.vertices);
	free(solver.ends);
	free(solver.heap);
	free(solver.settled);
	return ret;
}
