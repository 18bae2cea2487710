/* sort.h - sorting and searching by address, where qsort() and bsearch() would dominate. */
#pragma once

#include "base/util.h"

struct sort_pair {
	uint64_t key;
	uint64_t value;
};

/* Sorts by key and keeps the order of equal keys. -ENOMEM changes nothing. */
int sort_pairs(struct sort_pair *pairs, size_t count);

/* Sorts pairs whose values index @texts, as strcmp() orders those, and keeps the order of equal
 * ones. It overwrites the keys. After -ENOMEM the pairs are in any order. */
int sort_by_text(struct sort_pair *pairs, size_t count, const char *const *texts);

/* Among pairs that are sorted so, the last with this @key, or NULL. */
const struct sort_pair *sort_pairs_find(const struct sort_pair *pairs, size_t count, uint64_t key);

/* How many of the @count @items, which rise by @member, have it at or below @key. The last of
 * those is the range that may hold an address. Does not branch on the data. */
#define count_up_to(items, count, member, key) \
	__extension__({ \
		size_t first_ = 0, left_ = (count); \
		while (left_ > 1) { \
			first_ += (items)[first_ + left_ / 2].member <= (key) ? left_ / 2 : 0; \
			left_ -= left_ / 2; \
		} \
		first_ + (left_ && (items)[first_].member <= (key)); \
	})
