#include "perf/tally.h"

#include <errno.h>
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

int tally_grow(struct tally *tally, size_t keys)
{
	size_t wanted = key_limit(tally->slot_count) - tally->room + keys;
	struct tally larger = { .slot_count = FIRST_SLOTS };

	if (wanted > TALLY_MAX_KEYS)
		return -E2BIG;
	while (key_limit(larger.slot_count) < wanted)
		larger.slot_count *= larger.slot_count < SPARSE_SLOTS ? 16 : 2;
	larger.room = key_limit(larger.slot_count);
	larger.shift = (unsigned)__builtin_clzll(larger.slot_count) + 1;
	/* Every page will be touched, and faulting them in one by one takes several times longer.
	 */
	larger.slots = mmap(NULL, larger.slot_count * sizeof(*larger.slots), PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	if (larger.slots == MAP_FAILED)
		return -ENOMEM;
	tally_foreach (slot, tally)
		tally_add(&larger, slot->key[0], slot->key[1], slot->key[2], slot->count);
	tally_free(tally);
	*tally = larger;
	return 0;
}

void tally_free(struct tally *tally)
{
	if (tally->slots)
		munmap(tally->slots, tally->slot_count * sizeof(*tally->slots));
	*tally = (struct tally){ 0 };
}
