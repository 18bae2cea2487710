/* similarity.h - how alike an old block and a new one are, given the partners found so far. */
#pragma once

#include "match/graph.h"

enum {
	/* No more of a node's predecessors or successors are looked at. */
	SIMILARITY_MAX_NEIGHBOURS = 8
};

struct similarity {
	float score;	 /* from 0 to about 1 */
	bool is_crossed; /* two decisions fit best with yes and no exchanged */
};

/* @graphs is indexed by enum side. */
struct similarity similarity_of(const struct graph *graphs, uint32_t old, uint32_t new);

/* From 0 to 1, by the instructions alone. */
float similarity_of_code(const struct node *old, const struct node *new);

/* Whether two arcs lead to partners, at once or where they next fork. */
bool similarity_arcs_agree(const struct graph *graphs, const struct arc *old,
			   const struct arc *new);

/* The nearest node before (@step -1) or after (1) @index that is not trivial, or NODE_NONE. */
uint32_t similarity_beside(const struct graph *graph, uint32_t index, int step);

static inline struct slice similarity_few(struct slice slice)
{
	return (struct slice){ slice.first, MIN(slice.count, SIMILARITY_MAX_NEIGHBOURS) };
}
