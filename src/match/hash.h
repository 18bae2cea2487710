/* hash.h - the two ways in which this folder hashes. No hash is stored or shown. */
#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/util.h"

static inline uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t length)
{
	return XXH3_64bits_withSeed(bytes, length, hash);
}

static inline uint64_t hash_number(uint64_t hash, uint64_t number)
{
	const uint64_t both[] = { hash, number };

	return XXH3_64bits(both, sizeof(both));
}
