#include "trace/map.h"

#include <sys/auxv.h>

#include "base/hash.h"

/*
 * A slot is 0 if it is free. Otherwise the bits that index the table hold a trace's position plus
 * one, and those above them hold hash bits, which settle most probes without a look at the trace.
 */
#define MAX_SLOTS ((size_t)1 << 31)
/* Set in every tag, so that a free slot matches none. */
#define TAG_MARK ((uint32_t)1 << 31)

enum {
	MIN_SLOTS = 16,
	/* Slots that likely_position() looks at. The table has as many spare ones at its end. */
	WINDOW = 4,
	/* Traces whose slots are fetched from memory together. */
	STRIDE = 64,
	/* A merge passes over the whole sum, so that may be only so many times as long. */
	MAX_MERGE_RATIO = 4,
};

static inline uint64_t hash_key(const struct trace *trace, uint64_t seed)
{
	return XXH3_64bits_withSeed(trace, offsetof(struct trace, count), seed);
}

static uint32_t tag_of(uint64_t hash, uint32_t mask)
{
	return ((uint32_t)(hash >> 32) | TAG_MARK) & ~mask;
}

/* Where a key most likely is, or a number beyond the list. A loop that stops at the right slot
 * would often be mispredicted. */
static inline uint32_t likely_position(const uint32_t *slots, uint32_t mask, uint64_t hash)
{
	const uint32_t *window = &slots[hash & mask];
	uint32_t tag = tag_of(hash, mask);

	return MIN(MIN(window[0] ^ tag, window[1] ^ tag), MIN(window[2] ^ tag, window[3] ^ tag)) -
	       1;
}

static void upsert(struct trace_map *map, const struct trace *trace, uint64_t hash)
{
	uint32_t mask = (uint32_t)map->slot_count - 1, tag = tag_of(hash, mask), at = hash & mask;
	struct trace_list *list = &map->traces;

	for (; map->slots[at]; at = (at + 1) & mask) {
		uint32_t position = map->slots[at] ^ tag;

		if (position <= mask && trace_same_key(&list->items[position - 1], trace)) {
			trace_add(&list->items[position - 1], trace);
			return;
		}
	}
	list->items[list->count++] = *trace;
	map->slots[at] = tag | (uint32_t)list->count;
}

/* There is room for all of them. Each pass fetches what the next one needs. */
static void add_stride(struct trace_map *map, const struct trace *traces, size_t count)
{
	const uint32_t *slots = map->slots, mask = (uint32_t)map->slot_count - 1;
	struct trace *known = map->traces.items;
	size_t known_count = map->traces.count;
	uint64_t hashes[STRIDE], seed = map->seed;
	uint32_t positions[STRIDE];

	for (size_t i = 0; i < count; i++) {
		hashes[i] = hash_key(&traces[i], seed);
		__builtin_prefetch(&slots[hashes[i] & mask]);
		__builtin_prefetch(&slots[(hashes[i] & mask) + WINDOW - 1]);
		__builtin_prefetch(&traces[i + STRIDE]);
	}
	for (size_t i = 0; i < count; i++) {
		positions[i] = likely_position(slots, mask, hashes[i]);
		__builtin_prefetch(&known[positions[i] & mask], 1);
	}
	for (size_t i = 0; i < count; i++) {
		if (positions[i] < known_count && trace_same_key(&known[positions[i]], &traces[i]))
			trace_add(&known[positions[i]], &traces[i]);
		else
			upsert(map, &traces[i], hashes[i]);
	}
}

/* Makes the table fit @wanted keys. A new one is filled by adding the list to itself in place,
 * which also sums what a list that was taken over repeats. */
static int fit_table(struct trace_map *map, size_t wanted)
{
	size_t slot_count = MAX(map->slot_count, MIN_SLOTS), count = map->traces.count;
	uint32_t *slots;

	while (wanted > slot_count / 3 * 2)
		slot_count *= 2;
	if (slot_count == map->slot_count)
		return 0;
	slots = slot_count <= MAX_SLOTS ? calloc(slot_count + WINDOW, sizeof(*slots)) : NULL;
	if (!slots)
		return -ENOMEM;
	free(map->slots);
	map->slots = slots;
	map->slot_count = slot_count;
	/* The kernel's random bytes, so that no sender can choose keys that collide. */
	map->seed = load_u64((const void *)getauxval(AT_RANDOM));
	map->traces.count = 0;
	for (size_t start = 0; start < count; start += STRIDE)
		add_stride(map, map->traces.items + start, MIN(count - start, STRIDE));
	return 0;
}

int trace_map_add(struct trace_map *map, struct trace_list *more)
{
	if (!map->traces.items) {
		map->traces = *more;
		map->is_normal = trace_list_is_normal(more);
		*more = (struct trace_list){ 0 };
	}
	if (!more->count)
		return 0;
	if (map->is_normal && map->traces.count / MAX_MERGE_RATIO <= more->count &&
	    trace_list_is_normal(more))
		return trace_list_merge(&map->traces, more);
	map->is_normal = false;
	for (size_t start = 0; start < more->count; start += STRIDE) {
		size_t count = MIN(more->count - start, STRIDE);

		if (fit_table(map, map->traces.count + count) < 0 ||
		    vec_reserve(&map->traces, count) < 0)
			return -ENOMEM;
		add_stride(map, more->items + start, count);
	}
	return 0;
}

static void drop_table(struct trace_map *map)
{
	free(map->slots);
	map->slots = NULL;
	map->slot_count = 0;
}

int trace_map_sort(struct trace_map *map)
{
	drop_table(map);
	return map->is_normal ? 0 : trace_list_normalize(&map->traces);
}

size_t trace_map_bytes(const struct trace_map *map)
{
	return vec_bytes(&map->traces) + map->slot_count * sizeof(*map->slots);
}

void trace_map_free(struct trace_map *map)
{
	drop_table(map);
	vec_free(&map->traces);
}

void trace_digest_add(struct trace_digest *digest, uint64_t salt, const struct trace *traces,
		      size_t count)
{
	unsigned __int128 sum = digest->sum;

	for (const struct trace *trace = traces; trace < traces + count; trace++) {
		uint64_t hash = hash_key(trace, salt);

		/* Each part of the trace gets its own spelling of the hash. A record with no counts
		 * still says that its edge exists. */
		sum += (unsigned __int128)(hash ^ -(uint64_t)trace->is_return) * trace->count;
		sum += (unsigned __int128)__builtin_bswap64(hash) * trace->mispreds;
		sum += trace->count | trace->mispreds ? 0 : (hash >> 1) + trace->is_return;
	}
	digest->sum = sum;
}

uint64_t trace_digest_value(const struct trace_digest *digest, uint64_t weight)
{
	unsigned __int128 sum = digest->sum * weight;

	return XXH3_64bits(&sum, sizeof(sum));
}
