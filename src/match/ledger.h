/* ledger.h - the old profile, by the functions of the old binary.
 *
 * Threads: read-only once open.
 */
#pragma once

#include "match/graph.h"

struct account {
	struct span edges; /* in a profile's order */
	double entries;	   /* the counts of all edges to its offset 0 */
	double executed_bytes;
	bool is_listed; /* of a head: the profile names some member of the routine */
};

struct ledger {
	const struct binary *binary;
	enum trace_kind kind;
	bool is_translated;
	struct edge_list edges;	  /* whose places index the binary's functions */
	struct account *accounts; /* by function */
	double *weights; /* by head: the routine's edges or its entries, whichever count more */
	/* Edges from other routines past a function's start: function << 32 | offset, and count. */
	VEC(struct sort_pair) arrivals;
	struct match_share unknown; /* a translated profile's functions that the binary lacks */
};

/* Fills in the zeroed @ledger. 0 or -ENOMEM; close it either way. */
int ledger_open(struct ledger *ledger, const struct profile *profile, const struct binary *binary);
void ledger_close(struct ledger *ledger);

/* Whether the profile knows of the routine at all, if only as a target. */
static inline bool ledger_saw(const struct ledger *ledger, uint32_t head)
{
	return ledger->weights[head] > 0;
}

/* Puts the counts on the routine that was added to @graph last. 0 or -ENOMEM. */
int ledger_fill(const struct ledger *ledger, struct graph *graph);
