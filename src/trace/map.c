#include "trace/map.h"

#include <sys/auxv.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/*
 * A slot is 0 if it is free. Otherwise the bits that index the table hold a trace's position plus
 * one, and those above them hold hash bits, which settle most probes without a look at the trace.
 */
#define MAX_SLOTS ((size_t)1 << 31)

enum {
	MIN_SLOTS = 16,
	/* Traces whose slots are fetched from memory together. */
	STRIDE = 32,
};

static inline uint64_t hash_key(const struct trace *trace, uint64_t seed)
{
	return XXH3_64bits_withSeed(trace, offsetof(struct trace, count), seed);
}

static uint32_t tag_of(uint64_t hash, uint32_t mask)
{
	return (uint32_t)(hash >> 32) & ~mask;
}

/* Also fetches the slots that they will need, and traces for a later stride. */
static inline void hash_stride(const struct trace_map *map, const struct trace *traces,
			       size_t count, uint64_t *restrict hashes)
{
	for (size_t i = 0; i < count; i++) {
		hashes[i] = hash_key(&traces[i], map->seed);
		__builtin_prefetch(&map->slots[hashes[i] & (map->slot_count - 1)]);
		__builtin_prefetch(&traces[i + (size_t)2 * STRIDE]);
	}
}

static void fill_slots(struct trace_map *map)
{
	uint32_t mask = (uint32_t)map->slot_count - 1;
	uint64_t hashes[STRIDE];

	for (size_t start = 0; start < map->traces.count; start += STRIDE) {
		size_t count = MIN(map->traces.count - start, STRIDE);

		hash_stride(map, map->traces.items + start, count, hashes);
		for (size_t i = 0; i < count; i++) {
			uint32_t at = hashes[i] & mask;

			while (map->slots[at])
				at = (at + 1) & mask;
			map->slots[at] = tag_of(hashes[i], mask) | (uint32_t)(start + i + 1);
		}
	}
}

int trace_map_reserve(struct trace_map *map, size_t extra)
{
	size_t wanted = map->traces.count + extra, slot_count = MAX(map->slot_count, MIN_SLOTS);
	uint32_t *slots;

	if (wanted > MAX_SLOTS / 2 || vec_reserve(&map->traces, extra) < 0)
		return -ENOMEM;
	while (wanted > slot_count / 4 * 3)
		slot_count *= 2;
	if (slot_count == map->slot_count)
		return 0;
	slots = calloc(slot_count, sizeof(*slots));
	if (!slots)
		return -ENOMEM;
	free(map->slots);
	map->slots = slots;
	map->slot_count = slot_count;
	/* The kernel's random bytes, so that no sender can choose keys that collide. */
	map->seed = load_u64((const void *)getauxval(AT_RANDOM));
	fill_slots(map);
	return 0;
}

static inline void upsert(struct trace_list *list, uint32_t *slots, uint32_t mask,
			  const struct trace *trace, uint64_t hash)
{
	uint32_t tag = tag_of(hash, mask), at = hash & mask;

	for (; slots[at]; at = (at + 1) & mask) {
		uint32_t position = slots[at] ^ tag;

		if (position <= mask && trace_same_key(&list->items[position - 1], trace)) {
			trace_add(&list->items[position - 1], trace);
			return;
		}
	}
	list->items[list->count++] = *trace;
	slots[at] = tag | (uint32_t)list->count;
}

void trace_map_add(struct trace_map *map, const struct trace *traces, size_t count)
{
	uint32_t mask = (uint32_t)map->slot_count - 1;
	struct trace_list list = map->traces;
	uint64_t hashes[STRIDE];

	for (size_t start = 0; start < count; start += STRIDE) {
		size_t stride = MIN(count - start, STRIDE);

		hash_stride(map, traces + start, stride, hashes);
		for (size_t i = 0; i < stride; i++)
			__builtin_prefetch(list.items + (map->slots[hashes[i] & mask] & mask));
		for (size_t i = 0; i < stride; i++)
			upsert(&list, map->slots, mask, &traces[start + i], hashes[i]);
	}
	map->traces = list;
}

void trace_map_seal(struct trace_map *map)
{
	free(map->slots);
	map->slots = NULL;
	map->slot_count = 0;
}

size_t trace_map_bytes(const struct trace_map *map)
{
	return map->traces.capacity * sizeof(struct trace) + map->slot_count * sizeof(*map->slots);
}

void trace_map_free(struct trace_map *map)
{
	trace_map_seal(map);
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
