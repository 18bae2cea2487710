/* heatmap.h - where in the address space a program spends its time.
 *
 * The addresses are cut into buckets of one size, and each straight-line run or plain sample adds
 * its count to every bucket that it touches, as llvm-bolt-heatmap does. The buckets then give each
 * section's share and the working set. The traces are taken as they were recorded: no code is
 * analysed, so the map needs no ELF file and cannot tell whether the traces fit one.
 */
#pragma once

#include "views/view.h"

struct heatmap_bucket {
	uint64_t address, count;
};

/* A straight-line run, or a plain sample, that the map counts. */
struct heatmap_run {
	uint64_t from, to, count;
};

/* The buckets of one size that ran, by address. A vec (base/vec.h). */
struct heatmap_buckets {
	struct heatmap_bucket *items;
	size_t count, capacity;
	uint64_t bucket_bytes;
};

struct heatmap_section {
	const char *name;
	uint64_t begin, end;
	double count;
	double buckets_run, buckets_spanned;
};

#define HEATMAP_SHARES 5

/* The shares of all counts, in percent, for which a working set is measured. */
extern const double heatmap_shares[HEATMAP_SHARES];

/* How many cache lines or pages it takes to hold each share of the counts. */
struct working_set {
	const char *name;
	uint64_t unit_bytes;
	uint64_t units[HEATMAP_SHARES];
};

struct heatmap {
	const struct binary *binary; /* or NULL */
	struct heatmap_buckets buckets;
	VEC(struct heatmap_run) runs; /* kept only with the binary, to tell whose a bucket is */
	enum trace_kind kind;
	bool is_size_chosen; /* by the user, so that a picture must keep to it */
	bool is_inferred;    /* some of the runs are, from plain samples */
	bool is_scaled;	     /* the counts are, to weigh recordings of different rates */
	double total, unmapped;
	/* The executable ones by address, then BOLT's hot text. None without the binary. */
	VEC(struct heatmap_section) sections;
	/* For those of a cache line, a page and a huge page that are no smaller than a bucket. */
	VEC(struct working_set) sets;
};

/* Fills in the zeroed @map. @block_bytes is a power of two, or 0 for a cache line. Call
 * heatmap_free() whatever the result. -ENODATA if nothing ran. */
int heatmap_make(struct heatmap *map, const struct export_request *request, uint64_t block_bytes,
		 struct diag *diag);
void heatmap_free(struct heatmap *map);

/* What it counts: "samples", "executions", or "executions, some inferred from samples". */
const char *heatmap_unit(const struct heatmap *map);

/* Sums @fine into the zeroed @coarse, whose buckets have @bucket_bytes. 0 or -ENOMEM. */
int heatmap_coarsen(const struct heatmap_buckets *fine, uint64_t bucket_bytes,
		    struct heatmap_buckets *coarse);

/* The counts as keys, coldest first, to be freed with free(); NULL when out of memory. */
struct sort_pair *heatmap_sort_counts(const struct heatmap_buckets *buckets);

/* In any format. -ENOPKG for the sections' CSV without the binary. */
int heatmap_write(const struct heatmap *map, const struct options *options, struct writer *out,
		  struct diag *diag);

/* The picture, as a file or as a part of a page. 0 or -ENOMEM. */
int heatmap_write_svg(const struct heatmap *map, bool is_file, struct writer *out);

/* Two pictures on one scale, each under its title, for a page or a terminal. 0 or -ENOMEM. */
int heatmap_write_svg_pair(const struct heatmap maps[2], const char *const titles[2],
			   struct writer *out);
int heatmap_write_text_pair(const struct heatmap maps[2], const char *const titles[2],
			    const struct options *options, struct writer *out);
