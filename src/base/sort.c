#include "base/sort.h"

enum {
	DIGIT_BITS = 11,
	INSERTION_MAX = 48,
};

static void insertion_sort(struct sort_pair *pairs, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		struct sort_pair pair = pairs[i];
		size_t at = i;

		for (; at && pairs[at - 1].key > pair.key; at--)
			pairs[at] = pairs[at - 1];
		pairs[at] = pair;
	}
}

static void scatter(const struct sort_pair *from, struct sort_pair *to, size_t count, int shift)
{
	const uint64_t mask = (1 << DIGIT_BITS) - 1;
	size_t next[1 << DIGIT_BITS] = { 0 };

	for (size_t i = 0; i < count; i++)
		next[from[i].key >> shift & mask]++;
	for (size_t digit = 0, total = 0; digit <= mask; digit++) {
		size_t size = next[digit];

		next[digit] = total;
		total += size;
	}
	for (size_t i = 0; i < count; i++)
		to[next[from[i].key >> shift & mask]++] = from[i];
}

int sort_pairs(struct sort_pair *pairs, size_t count)
{
	struct sort_pair *spare, *from = pairs, *to;
	uint64_t varying = 0;
	bool is_sorted = true;

	if (count <= INSERTION_MAX) {
		insertion_sort(pairs, count);
		return 0;
	}
	for (size_t i = 1; i < count; i++) {
		varying |= pairs[i].key ^ pairs[0].key;
		is_sorted &= pairs[i - 1].key <= pairs[i].key;
	}
	if (is_sorted)
		return 0;
	to = spare = reallocarray(NULL, count, sizeof(*pairs));
	if (!spare)
		return -ENOMEM;
	/* Bits in which all keys agree cost no pass. */
	while (varying) {
		int shift = __builtin_ctzll(varying);
		struct sort_pair *filled = to;

		scatter(from, to, count, shift);
		to = from;
		from = filled;
		varying &= ~((((uint64_t)1 << DIGIT_BITS) - 1) << shift);
	}
	if (from != pairs)
		memcpy(pairs, from, count * sizeof(*pairs));
	free(spare);
	return 0;
}
