/* map.h - sums traces by key as they arrive. A zeroed map is empty.
 *
 * The traces lie in a plain list in order of first arrival, and the hash table holds only their
 * positions. So the table is small enough for the cache, and taking the sums copies nothing.
 * The first list is taken over as it is, and nothing is hashed until a second one comes. As long as
 * the lists come sorted and are not much shorter than the sum, they are merged instead, and the sum
 * stays sorted.
 *
 * Threads: one at a time.
 */
#pragma once

#include "trace/trace.h"

struct trace_map {
	struct trace_list traces;
	uint32_t *slots;
	size_t slot_count; /* a power of two, or 0 */
	uint64_t seed;
	bool is_normal; /* `traces` is known to be; there is no table then */
};

/* Adds the traces of @more, whose memory it may take and leave the list zeroed. After -ENOMEM
 * some of them are missing. */
int trace_map_add(struct trace_map *map, struct trace_list *more);

/* Makes `traces` a normal list. -ENOMEM loses nothing. */
int trace_map_sort(struct trace_map *map);

size_t trace_map_bytes(const struct trace_map *map);
void trace_map_free(struct trace_map *map);

/*
 * A digest of what traces mean. It is a sum, so their order does not matter, nor how a count is
 * split between records. Stores keep it: its definition can never change.
 */
struct trace_digest {
	unsigned __int128 sum;
};

/* @salt tells lists apart that must not be taken for each other. */
void trace_digest_add(struct trace_digest *digest, uint64_t salt, const struct trace *traces,
		      size_t count);
uint64_t trace_digest_value(const struct trace_digest *digest, uint64_t weight);
