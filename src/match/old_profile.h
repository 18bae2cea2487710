/* old_profile.h - the old profile, by the functions of the old binary.
 *
 * Threads: read-only once open.
 */
#pragma once

#include "match/graph.h"

struct old_function {
	struct slice edges; /* in a profile's order */
	double entries;	    /* the counts of all edges to its offset 0 */
	double executed_bytes;
	bool is_listed; /* of a head: the profile names some member of the routine */
};

struct old_profile {
	const struct binary *binary;
	enum trace_kind kind;
	bool is_translated;
	struct edge_list edges;		/* whose places index the binary's functions */
	struct old_function *functions; /* by function */
	double *weights; /* by head: the routine's edges or its entries, whichever count more */
	/* Edges from other routines past a function's start: function << 32 | offset, and count. */
	VEC(struct sort_pair) arrivals;
	struct match_share unknown; /* a translated profile's functions that the binary lacks */
};

/* Fills in the zeroed @old_profile. 0 or -ENOMEM; close it either way. */
int old_profile_open(struct old_profile *old_profile, const struct profile *profile,
		     const struct binary *binary);
void old_profile_close(struct old_profile *old_profile);

/* Whether the profile knows of the routine at all, if only as a target. */
static inline bool old_profile_saw(const struct old_profile *old_profile, uint32_t head)
{
	return old_profile->weights[head] > 0;
}

/* Puts the counts on the routine that was added to @graph last. 0 or -ENOMEM. */
int old_profile_fill(const struct old_profile *old_profile, struct graph *graph);
