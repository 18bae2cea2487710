/* flow.h - the circulation that is nearest to given amounts.
 *
 * Each arc has a target, and a cost for each unit that its flow lies above or below it. The
 * solution has no negative flow, conserves flow at every vertex, and has the least total cost.
 */
#pragma once

#include "base/vec.h"

/* Sums of targets stay far from overflow below this. */
#define FLOW_MAX_TARGET ((int64_t)1 << 40)

struct flow_arc {
	uint32_t from, to;
	uint32_t cost_above, cost_below;
	int64_t target;
	int64_t flow; /* the result */
};

VEC_STRUCT(flow_network, struct flow_arc);

/*
 * Work follows the number of vertices at which the targets disagree, and is limited to
 * FLOW_MAX_STEPS_PER_ARC: past that, some vertices stay as unbalanced as their targets left them.
 * 0 or -ENOMEM.
 */
int flow_solve(struct flow_network *arcs, uint32_t vertex_count);

enum {
	FLOW_MAX_STEPS_PER_ARC = 4096
};
