/* align.h - finds for each block of a new routine the old block that it was. */
#pragma once

#include "match/graph.h"

/*
 * Sets the partners in @graphs, which is indexed by enum side. The first @own_count old nodes are
 * the routine's own, and each can be the exclusive partner of one new node. A new node that gets
 * none may still get one that is alike, from among all old nodes: it is a copy, or was inlined or
 * outlined. The old graph has counts of @kind. Time is near-linear. 0 or -ENOMEM.
 */
int align(struct graph *graphs, uint32_t own_count, enum trace_kind kind);

static inline bool align_partner_ran(const struct graph *graphs, const struct node *new)
{
	return new->partner != NODE_NONE &&graphs[OLD].nodes.items[new->partner].count > 0;
}

/* The old arc that @arc of the new graph was, or NULL. */
const struct arc *align_old_arc(const struct graph *graphs, const struct arc *arc);

/* For two graphs of the same code. */
void align_equal(struct graph *graphs);
