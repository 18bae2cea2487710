/* flow.h - the circulation that is nearest to given amounts.
 *
 * Each pipe has a target, and a cost for each unit that its flow lies above or below it. The
 * solution has no negative flow, conserves flow at every vertex, and has the least total cost.
 */
#pragma once

#include <stdint.h>

#include "base/vec.h"

/* Sums of targets stay far from overflow below this. */
#define FLOW_MAX_TARGET ((int64_t)1 << 40)

struct pipe {
	uint32_t from, to;
	uint32_t cost_above, cost_below;
	int64_t target;
	int64_t flow; /* the result */
};

/* A vec (base/vec.h). */
struct pipe_list {
	struct pipe *items;
	size_t count, capacity;
};

/*
 * Work follows the number of vertices at which the targets disagree, and is limited to
 * FLOW_MAX_STEPS_PER_PIPE: past that, some vertices stay as unbalanced as their targets left them.
 * 0 or -ENOMEM.
 */
int flow_solve(struct pipe_list *pipes, uint32_t vertex_count);

enum {
	FLOW_MAX_STEPS_PER_PIPE = 4096
};
