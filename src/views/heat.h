/* heat.h - how often each stretch of addresses ran, counted as llvm-bolt-heatmap counts it.
 *
 * It works on the traces as they were recorded. It analyses no code, so it checks no fit either.
 */
#pragma once

#include "views/view.h"

struct heat_bucket {
	uint64_t address, count;
	uint64_t hottest; /* the address of the hottest of the finest buckets in it */
};

/* The buckets of one size that ran, by address. A vec (base/vec.h). */
struct heat_buckets {
	struct heat_bucket *items;
	size_t count, capacity;
	uint64_t bucket_bytes;
};

struct heat_section {
	const char *name;
	uint64_t begin, end;
	double count;
	uint64_t buckets_run, buckets_spanned;
};

enum {
	HEAT_SHARES = 5,
	HEAT_UNITS = 3,
};

/* In percent: 50 to 100. */
extern const double heat_shares[HEAT_SHARES];

/* How many cache lines or pages it takes to hold each share of the counts. */
struct working_set {
	const char *name;
	uint64_t unit_bytes;
	uint64_t units[HEAT_SHARES];
};

struct heat {
	const struct binary *binary; /* or NULL */
	struct heat_buckets buckets;
	bool is_size_chosen; /* by the user, so that a picture must keep to it */
	double total, unmapped;
	/* The executable ones by address, then BOLT's hot text. None without the binary. */
	VEC(struct heat_section) sections;
	/* For those of a cache line, a page and a huge page that are no smaller than a bucket. */
	struct working_set sets[HEAT_UNITS];
	size_t set_count;
};

/* Fills in the zeroed @heat. @block_bytes is a power of two, or 0 for a cache line. Call
 * heat_free() whatever the result. -ENODATA if nothing ran. */
int heat_make(struct heat *heat, const struct export_request *request, uint64_t block_bytes,
	      struct diag *diag);
void heat_free(struct heat *heat);

/* Sums @fine into the zeroed @coarse, whose buckets have @bucket_bytes. 0 or -ENOMEM. */
int heat_coarsen(const struct heat_buckets *fine, uint64_t bucket_bytes,
		 struct heat_buckets *coarse);

/* The counts as keys, coldest first, to be freed with free(); NULL when out of memory. */
struct sort_pair *heat_sort_counts(const struct heat_buckets *buckets);
