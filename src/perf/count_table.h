/* count_table.h - a hash table that counts keys of three words.
 *
 * It is updated once for each recorded branch, and so decides how fast a recording is read. That is
 * why it probes linearly, its slots are half a cache line, and its hash is three multiplications.
 *
 * Threads: one at a time.
 */
#pragma once

#include "base/diag.h"

enum {
	COUNT_TABLE_MAX_KEYS = 1 << 26
};

struct count_slot {
	uint64_t key[3];
	uint64_t count; /* 0 in a free slot */
};

/* A zeroed one is empty. */
struct count_table {
	struct count_slot *slots;
	size_t slot_count; /* 0 or a power of two */
	size_t room;	   /* keys that can be added before it must grow */
	unsigned shift;
};

#define count_table_foreach(slot, table) \
	for (const struct count_slot *slot = count_table_next(table, 0); slot; \
	     (slot) = count_table_next(table, (size_t)((slot) - (table)->slots) + 1))

/* The first used slot from @index on, or NULL. */
static inline const struct count_slot *count_table_next(const struct count_table *table,
							size_t index)
{
	for (; index < table->slot_count; index++)
		if (table->slots[index].count)
			return &table->slots[index];
	return NULL;
}

/* -ENOMEM, or -E2BIG beyond COUNT_TABLE_MAX_KEYS; either changes nothing. */
int count_table_grow(struct count_table *table, size_t keys);
void count_table_free(struct count_table *table);

/* Puts a failure of count_table_grow() into words, and returns it. */
int count_table_describe(int error, struct diag *diag);

/* Makes sure that @keys calls of count_table_add() can follow. */
static inline int count_table_reserve(struct count_table *table, size_t keys)
{
	return likely(table->room >= keys) ? 0 : count_table_grow(table, keys);
}

static inline void count_table_add(struct count_table *table, uint64_t a, uint64_t b, uint64_t c,
				   uint64_t count)
{
	size_t index =
		(a * 0x9e3779b97f4a7c15U ^ b * 0xc2b2ae3d27d4eb4fU ^ c * 0xff51afd7ed558ccdU) >>
		table->shift;

	for (;; index = (index + 1) & (table->slot_count - 1)) {
		struct count_slot *slot = &table->slots[index];

		if (unlikely(!slot->count)) {
			*slot = (struct count_slot){ { a, b, c }, count };
			table->room--;
			return;
		}
		if (likely(!((slot->key[0] ^ a) | (slot->key[1] ^ b) | (slot->key[2] ^ c)))) {
			slot->count += count;
			return;
		}
	}
}
