#include "perf/hits.h"

#include <sys/mman.h>

enum {
	FIRST_SLOTS = 1 << 12,
	/* Collisions cost more than memory until a table outgrows the caches. */
	SPARSE_SLOTS = 1 << 16,
};

static size_t key_limit(size_t slot_count)
{
	return slot_count / (slot_count < SPARSE_SLOTS ? 8 : 2);
}

int hits_grow(struct hits *hits, size_t keys)
{
	size_t wanted = key_limit(hits->slot_count) - hits->room + keys;
	struct hits larger = { .slot_count = FIRST_SLOTS };
	size_t bytes;

	if (wanted > HITS_MAX_KEYS)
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
	(void)madvise(larger.slots, bytes, MADV_HUGEPAGE);
	(void)madvise(larger.slots, bytes, MADV_POPULATE_WRITE);
	hits_foreach (slot, hits)
		hits_add(&larger, slot->key[0], slot->key[1], slot->key[2], slot->count);
	hits_free(hits);
	*hits = larger;
	return 0;
}

void hits_free(struct hits *hits)
{
	if (hits->slots)
		munmap(hits->slots, hits->slot_count * sizeof(*hits->slots));
	*hits = (struct hits){ 0 };
}

int hits_describe(int error, struct diag *diag)
{
	if (error == -ENOMEM)
		return diag_nomem(diag);
	return diag_fail(diag, error, "the recording holds over %d distinct traces", HITS_MAX_KEYS);
}
