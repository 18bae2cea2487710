/* profile.h - counts on a binary's functions: what fdata holds, in fdata's order.
 *
 * A profile borrows its names from the binaries that it was built on, which must outlive it.
 */
#pragma once

#include "binary/binary.h"
#include "trace/trace.h"

#define PLACE_EXTERNAL FUNCTION_NONE

struct place {
	uint32_t function; /* an index into the profile's functions, or PLACE_EXTERNAL */
	uint32_t offset;
};

/* A taken branch, or a step from a block's last instruction to the next block. Returns are not
 * edges. In a profile of plain samples, `from` is the sample and `to` is external. */
struct edge {
	struct place from, to;
	uint64_t count, mispreds;
};

VEC_STRUCT(edge_list, struct edge);

/* A memory sample. */
struct access {
	const struct function *function;
	uint32_t offset;
	const struct symbol *object;
	uint64_t object_offset, count;
};

struct profile_function {
	const struct binary *binary;
	const struct function *function; /* one of that binary's */
	/* Edges that start here, by offset and then target; after them, those that enter from
	 * outside the binary. A function that is only a target has none. */
	size_t first_edge, edge_count;
	double executed_bytes;
};

struct profile {
	enum trace_kind kind; /* TRACE_BRANCHES or TRACE_SAMPLES */
	/* Offsets went through BAT: they are those of the original, not of the binary at hand. */
	bool is_translated;
	VEC(struct profile_function) functions; /* by name */
	struct edge_list edges;
	VEC(struct access) accesses;
};

/*
 * Fills in the zeroed @profile from @list_count lists of edges in any order, whose places index
 * the functions of @binary. Equal edges are summed. @executed_bytes has an entry for each of those
 * functions. Frees the lists. 0 or -ENOMEM.
 */
int profile_assemble(struct profile *profile, const struct binary *binary, struct edge_list *lists,
		     size_t list_count, const double *executed_bytes);

/* Adds @part to @sum, which may be zeroed. Functions are the same if their printed names are. */
int profile_add(struct profile *sum, const struct profile *part);

/* Brings the accesses into order, and sums equal ones. */
void profile_sort_accesses(struct profile *profile);

void profile_free(struct profile *profile);

/* Rounds to the nearest count, but keeps apart what ran from what did not. */
static inline uint64_t count_scale(uint64_t count, double factor)
{
	return count ? MAX(count_round((double)count * factor), 1) : 0;
}

/* Adds @edge to @sum if the two join the same places. */
static inline bool edge_absorb(struct edge *sum, const struct edge *edge)
{
	if (memcmp(&sum->from, &edge->from, sizeof(sum->from)) != 0 ||
	    memcmp(&sum->to, &edge->to, sizeof(sum->to)) != 0)
		return false;
	sum->count = count_add(sum->count, edge->count);
	sum->mispreds = count_add(sum->mispreds, edge->mispreds);
	return true;
}

/* The sum of the counts of the edges that @entry owns. */
static inline double profile_function_total(const struct profile *profile,
					    const struct profile_function *entry)
{
	double total = 0;

	for (size_t i = 0; i < entry->edge_count; i++)
		total += (double)profile->edges.items[entry->first_edge + i].count;
	return total;
}

/* The index of a profile's function in its binary. */
static inline uint32_t profile_function_index(const struct profile_function *entry)
{
	return (uint32_t)(entry->function - entry->binary->functions.items);
}
