/* align.h - finds for each block of a new routine the old block that it was. */
#pragma once

#include "match/graph.h"

/*
 * Sets the partners in @graphs, which is indexed by enum side. The first @own_count old nodes are
 * the routine's own, and each can be the exclusive partner of one new node. A new node that gets
 * none may still get one that is alike, from among all old nodes: it is a copy, or was inlined or
 * outlined. Time is near-linear. 0 or -ENOMEM.
 */
int align(struct graph *graphs, uint32_t own_count);

/* For two graphs of the same code. */
void align_equal(struct graph *graphs);
