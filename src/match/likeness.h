/* likeness.h - how alike an old block and a new one are, given the partners found so far. */
#pragma once

#include "match/graph.h"

enum {
	/* No more of a node's predecessors or successors are looked at. */
	LIKENESS_MAX_NEIGHBOURS = 8
};

struct likeness {
	float score;	 /* from 0 to about 1 */
	bool is_crossed; /* two decisions fit best with yes and no exchanged */
};

/* @graphs is indexed by enum side. */
struct likeness likeness_of(const struct graph *graphs, uint32_t old, uint32_t new);

/* The nearest node before (@step -1) or after (1) @index that is not trivial, or NODE_NONE. */
uint32_t likeness_beside(const struct graph *graph, uint32_t index, int step);

static inline struct span likeness_few(struct span span)
{
	return (struct span){ span.first, MIN(span.count, LIKENESS_MAX_NEIGHBOURS) };
}
