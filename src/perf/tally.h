/* tally.h - counts keys of three words. It takes one addition for each recorded branch, so its
 * slots are half a cache line and its hash is three multiplications.
 *
 * Threads: one at a time.
 */
#pragma once

#include "base/util.h"

enum {
	TALLY_MAX_KEYS = 1 << 26
};

struct tally_slot {
	uint64_t key[3];
	uint64_t count; /* 0 in a free slot */
};

/* A zeroed one is empty. */
struct tally {
	struct tally_slot *slots;
	size_t slot_count; /* 0 or a power of two */
	size_t room;	   /* keys that can be added before it must grow */
	unsigned shift;
};

#define tally_foreach(slot, tally) \
	for (const struct tally_slot *slot = tally_next(tally, 0); slot; \
	     (slot) = tally_next(tally, (size_t)((slot) - (tally)->slots) + 1))

/* The first used slot from @index on, or NULL. */
static inline const struct tally_slot *tally_next(const struct tally *tally, size_t index)
{
	for (; index < tally->slot_count; index++)
		if (tally->slots[index].count)
			return &tally->slots[index];
	return NULL;
}

/* -ENOMEM, or -E2BIG beyond TALLY_MAX_KEYS; either changes nothing. */
int tally_grow(struct tally *tally, size_t keys);
void tally_free(struct tally *tally);

/* Makes sure that @keys calls of tally_add() can follow. */
static inline int tally_reserve(struct tally *tally, size_t keys)
{
	return likely(tally->room >= keys) ? 0 : tally_grow(tally, keys);
}

static inline void tally_add(struct tally *tally, uint64_t a, uint64_t b, uint64_t c,
			     uint64_t count)
{
	size_t index =
		(a * 0x9e3779b97f4a7c15U ^ b * 0xc2b2ae3d27d4eb4fU ^ c * 0xff51afd7ed558ccdU) >>
		tally->shift;

	for (;; index = (index + 1) & (tally->slot_count - 1)) {
		struct tally_slot *slot = &tally->slots[index];

		if (unlikely(!slot->count)) {
			*slot = (struct tally_slot){ { a, b, c }, count };
			tally->room--;
			return;
		}
		if (likely(!((slot->key[0] ^ a) | (slot->key[1] ^ b) | (slot->key[2] ^ c)))) {
			slot->count += count;
			return;
		}
	}
}
