/* bitmap.h - sets of small numbers. The caller keeps every index below the size it asked for. */
#pragma once

#include "base/util.h"

static inline size_t bitmap_words(size_t bits)
{
	return bits / 64 + 1;
}

/* Empty, and freed with free(). The pages of a large one cost nothing until they are written. */
static inline uint64_t *bitmap_new(size_t bits)
{
	return calloc(bitmap_words(bits), sizeof(uint64_t));
}

static inline bool bitmap_has(const uint64_t *map, size_t bit)
{
	return map[bit / 64] >> bit % 64 & 1;
}

static inline void bitmap_add(uint64_t *map, size_t bit)
{
	map[bit / 64] |= (uint64_t)1 << bit % 64;
}

/* Unless it may use the instruction, the compiler makes a call of __builtin_popcountll(). */
static inline uint32_t bits_set(uint64_t word)
{
	word -= word >> 1 & 0x5555555555555555;
	word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333);
	return (uint32_t)(((word + (word >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56);
}

/* The first member in [@bit, @end), or @end. */
static inline size_t bitmap_next(const uint64_t *map, size_t bit, size_t end)
{
	for (; bit < end; bit = (bit | 63) + 1) {
		uint64_t rest = map[bit / 64] >> bit % 64;

		if (rest)
			return MIN(bit + (size_t)__builtin_ctzll(rest), end);
	}
	return end;
}

/* The last member below @end, or 0. */
static inline size_t bitmap_previous(const uint64_t *map, size_t end)
{
	for (; end; end = (end - 1) & ~(size_t)63) {
		uint64_t below = map[(end - 1) / 64] << (63 - (end - 1) % 64);

		if (below)
			return end - 1 - (size_t)__builtin_clzll(below);
	}
	return 0;
}
