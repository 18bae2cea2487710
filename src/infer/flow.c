/* flow.c - minimum-cost flow by successive shortest paths.
 *
 * Every pipe starts at its target, which costs nothing and leaves some vertices with a surplus.
 * Each surplus then moves to the nearest shortage. Potentials keep all costs non-negative, so the
 * search is Dijkstra's, and it stops at that shortage, which is seldom more than a few pipes away.
 */
#include "infer/flow.h"

#include "base/util.h"

struct vertex {
	int64_t surplus, potential, distance;
	uint32_t first_end; /* its ends reach to the next vertex's */
	uint32_t came_by;   /* an end */
	uint32_t search;    /* the last one that reached it */
};

struct lead {
	int64_t distance;
	uint32_t vertex;
};

/* An *end* is a pipe's index times two, plus one if it is entered against its direction. */
struct solver {
	struct pipe *pipes;
	struct vertex *vertices;
	uint32_t *ends;
	struct lead *heap;
	size_t heap_count;
	uint32_t *settled;
	size_t settled_count;
	uint32_t search;
	int64_t steps_left;
};

/* What can be sent through an end at one price. */
struct offer {
	int64_t room, cost;
	uint32_t to;
};

static struct offer offer_of(const struct solver *solver, uint32_t end)
{
	const struct pipe *pipe = &solver->pipes[end / 2];
	int64_t excess = pipe->flow - pipe->target;

	if (end % 2 == 0)
		return excess < 0 ? (struct offer){ -excess, -(int64_t)pipe->cost_below, pipe->to }
				  : (struct offer){ INT64_MAX, pipe->cost_above, pipe->to };
	return excess > 0 ? (struct offer){ excess, -(int64_t)pipe->cost_above, pipe->from }
			  : (struct offer){ pipe->flow, pipe->cost_below, pipe->from };
}

static void push(struct solver *solver, struct lead lead)
{
	size_t at = solver->heap_count++;

	for (; at && solver->heap[(at - 1) / 2].distance > lead.distance; at = (at - 1) / 2)
		solver->heap[at] = solver->heap[(at - 1) / 2];
	solver->heap[at] = lead;
}

static struct lead pop(struct solver *solver)
{
	struct lead *heap = solver->heap, top = heap[0], last = heap[--solver->heap_count];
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
		struct offer offer = offer_of(solver, solver->ends[i]);
		struct vertex *next = &solver->vertices[offer.to];
		int64_t distance =
			vertex->distance + offer.cost + vertex->potential - next->potential;

		if (!offer.room || (next->search == solver->search && next->distance <= distance))
			continue;
		next->search = solver->search;
		next->distance = distance;
		next->came_by = solver->ends[i];
		push(solver, (struct lead){ distance, offer.to });
	}
	solver->steps_left -= vertex[1].first_end - vertex->first_end;
}

/* There always is one: flow that has come here can at worst go back. */
static uint32_t nearest_shortage(struct solver *solver, uint32_t source)
{
	struct lead lead = { 0, source };

	solver->vertices[source].search = ++solver->search;
	solver->vertices[source].distance = 0;
	solver->heap_count = solver->settled_count = 0;
	for (; solver->vertices[lead.vertex].surplus >= 0; lead = pop(solver)) {
		if (lead.distance > solver->vertices[lead.vertex].distance)
			continue;
		solver->settled[solver->settled_count++] = lead.vertex;
		relax(solver, &solver->vertices[lead.vertex]);
	}
	for (size_t i = 0; i < solver->settled_count; i++) {
		struct vertex *vertex = &solver->vertices[solver->settled[i]];

		vertex->potential += vertex->distance - lead.distance;
	}
	return lead.vertex;
}

static uint32_t came_from(const struct solver *solver, uint32_t vertex)
{
	return offer_of(solver, solver->vertices[vertex].came_by ^ 1).to;
}

static void send_surplus(struct solver *solver, uint32_t source)
{
	struct vertex *vertices = solver->vertices;
	uint32_t sink = nearest_shortage(solver, source);
	int64_t amount = MIN(vertices[source].surplus, -vertices[sink].surplus);

	for (uint32_t at = sink; at != source; at = came_from(solver, at)) {
		struct offer offer = offer_of(solver, vertices[at].came_by);

		amount = MIN(amount, offer.room);
	}
	for (uint32_t at = sink; at != source; at = came_from(solver, at))
		solver->pipes[vertices[at].came_by / 2].flow +=
			vertices[at].came_by % 2 ? -amount : amount;
	vertices[source].surplus -= amount;
	vertices[sink].surplus += amount;
}

static void lay_pipes(struct solver *solver, struct pipe_list *pipes, uint32_t vertex_count)
{
	struct vertex *vertices = solver->vertices;

	vec_foreach (pipe, pipes) {
		pipe->flow = pipe->target;
		vertices[pipe->from].surplus -= pipe->flow;
		vertices[pipe->to].surplus += pipe->flow;
		vertices[pipe->from].first_end++;
		vertices[pipe->to].first_end++;
	}
	for (uint32_t i = 0; i < vertex_count; i++)
		vertices[i + 1].first_end += vertices[i].first_end;
	for (uint32_t i = 0; i < pipes->count; i++) {
		solver->ends[--vertices[pipes->items[i].from].first_end] = 2 * i;
		solver->ends[--vertices[pipes->items[i].to].first_end] = 2 * i + 1;
	}
}

int flow_solve(struct pipe_list *pipes, uint32_t vertex_count)
{
	struct solver solver = {
		.pipes = pipes->items,
		.vertices = calloc((size_t)vertex_count + 1, sizeof(*solver.vertices)),
		.ends = reallocarray(NULL, 2 * pipes->count + 1, sizeof(*solver.ends)),
		.heap = reallocarray(NULL, 2 * pipes->count + 1, sizeof(*solver.heap)),
		.settled = reallocarray(NULL, (size_t)vertex_count + 1, sizeof(*solver.settled)),
		.steps_left = FLOW_MAX_STEPS_PER_PIPE * (int64_t)pipes->count,
	};
	int ret = solver.vertices && solver.ends && solver.heap && solver.settled ? 0 : -ENOMEM;

	if (ret == 0)
		lay_pipes(&solver, pipes, vertex_count);
	for (uint32_t i = 0; ret == 0 && i < vertex_count; i++)
		while (solver.vertices[i].surplus > 0 && solver.steps_left > 0)
			send_surplus(&solver, i);
	free(solver.vertices);
	free(solver.ends);
	free(solver.heap);
	free(solver.settled);
	return ret;
}
