/* sort.h - a radix sort for the large arrays of addresses where qsort() would dominate. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct sort_pair {
	uint64_t key;
	uint64_t value;
};

/* Sorts by key and keeps the order of equal keys. -ENOMEM changes nothing. */
int sort_pairs(struct sort_pair *pairs, size_t count);
