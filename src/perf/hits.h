/* hits.h - counts keys of three words. It takes one addition for each recorded branch, so its
 * slots are half a cache line and its hash is three multiplications.
 *
 * Threads: one at a time.
 */
#pragma once

#include "base/diag.h"

enum {
	HITS_MAX_KEYS = 1 << 26
};

struct hit {
	uint64_t key[3];
	uint64_t count; /* 0 in a free slot */
};

/* A zeroed one is empty. */
struct hits {
	struct hit *slots;
	size_t slot_count; /* 0 or a power of two */
	size_t room;	   /* keys that can be added before it must grow */
	unsigned shift;
};

#define hits_foreach(slot, hits) \
	for (const struct hit *slot = hits_next(hits, 0); slot; \
	     (slot) = hits_next(hits, (size_t)((slot) - (hits)->slots) + 1))

/* The first used slot from @index on, or NULL. */
static inline const struct hit *hits_next(const struct hits *hits, size_t index)
{
	for (; index < hits->slot_count; index++)
		if (hits->slots[index].count)
			return &hits->slots[index];
	return NULL;
}

/* -ENOMEM, or -E2BIG beyond HITS_MAX_KEYS; either changes nothing. */
int hits_grow(struct hits *hits, size_t keys);
void hits_free(struct hits *hits);

/* Puts a failure of hits_grow() into words, and returns it. */
int hits_describe(int error, struct diag *diag);

/* Makes sure that @keys calls of hits_add() can follow. */
static inline int hits_reserve(struct hits *hits, size_t keys)
{
	return likely(hits->room >= keys) ? 0 : hits_grow(hits, keys);
}

static inline void hits_add(struct hits *hits, uint64_t a, uint64_t b, uint64_t c, uint64_t count)
{
	size_t index =
		(a * 0x9e3779b97f4a7c15U ^ b * 0xc2b2ae3d27d4eb4fU ^ c * 0xff51afd7ed558ccdU) >>
		hits->shift;

	for (;; index = (index + 1) & (hits->slot_count - 1)) {
		struct hit *slot = &hits->slots[index];

		if (unlikely(!slot->count)) {
			*slot = (struct hit){ { a, b, c }, count };
			hits->room--;
			return;
		}
		if (likely(!((slot->key[0] ^ a) | (slot->key[1] ^ b) | (slot->key[2] ^ c)))) {
			slot->count += count;
			return;
		}
	}
}
