#include "perf/count_table.h"

#include "base/pages.h"

enum {
	FIRST_SLOTS = 1 << 12,
	/* Collisions cost more than memory until a table outgrows the caches. */
	SPARSE_SLOTS = 1 << 16,
};

static size_t key_limit(size_t slot_count)
{
	return slot_count / (slot_count < SPARSE_SLOTS ? 8 : 2);
}

int count_table_grow(struct count_table *table, size_t keys)
{
	size_t wanted = key_limit(table->slot_count) - table->room + keys;
	struct count_table larger = { .slot_count = FIRST_SLOTS };
	size_t bytes;

	if (wanted > COUNT_TABLE_MAX_KEYS)
		return -E2BIG;
	while (key_limit(larger.slot_count) < wanted)
		larger.slot_count *= larger.slot_count < SPARSE_SLOTS ? 16 : 2;
	larger.room = key_limit(larger.slot_count);
	larger.shift = (unsigned)__builtin_clzll(larger.slot_count) + 1;
	bytes = larger.slot_count * sizeof(*larger.slots);
	larger.slots =
		mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (larger.slots == MAP_FAILED)
		return -ENOMEM;
	/* Every page will be touched, in no order. */
	pages_prefer_huge(larger.slots, bytes);
	(void)madvise(larger.slots, bytes, MADV_POPULATE_WRITE);
	count_table_foreach (slot, table)
		count_table_add(&larger, slot->key[0], slot->key[1], slot->key[2], slot->count);
	count_table_free(table);
	*table = larger;
	return 0;
}

void count_table_free(struct count_table *table)
{
	if (table->slots)
		munmap(table->slots, table->slot_count * sizeof(*table->slots));
	*table = (struct count_table){ 0 };
}

int count_table_describe(int error, struct diag *diag)
{
	if (error == -ENOMEM)
		return diag_nomem(diag);
	return diag_fail(diag, error, "the recording holds over %d distinct traces",
			 COUNT_TABLE_MAX_KEYS);
}
