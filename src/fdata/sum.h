/* sum.h - sums the records of fdata files as text, with no binary.
 *
 * A training run leaves thousands of files that repeat the same records with other counts, and
 * mostly in the same order. So the sum keeps each distinct key once, in order of first arrival, and
 * first compares a line with the key after the one that the last line had. If that is wrong, it
 * looks the line's text up by hash. Only a line that is not found goes through the grammar.
 *
 * Threads: several may read a file each. They share the keys, and each has counts of its own. A
 * thread looks a block of lines up under a shared lock, and then adds the new ones under an
 * exclusive lock.
 */
#pragma once

#include "fdata/line.h"

struct fdata_sum;

struct fdata_source {
	int fd;
	/* What the caller has read from @fd already. */
	const void *head;
	size_t head_length;
};

/* An empty sum of files that have @header; NULL when out of memory. */
struct fdata_sum *fdata_sum_new(const struct fdata_header *header);
void fdata_sum_free(struct fdata_sum *sum);

const struct fdata_header *fdata_sum_header(const struct fdata_sum *sum);

/*
 * Reads to the end of the file. Calls that run at once differ in @worker, as parallel_for() gives
 * it. A bad line is -EINVAL or -ERANGE, and is named by its number. So is a last line without a
 * line feed, whose count may have lost digits. After a failure the sum is good only for freeing.
 */
int fdata_sum_read(struct fdata_sum *sum, unsigned worker, const struct fdata_source *source,
		   struct diag *diag);

/* The number of distinct records. */
size_t fdata_sum_size(const struct fdata_sum *sum);

/* The record at @index, in order of first arrival. Its names point into the sum. */
struct fdata_record fdata_sum_record(const struct fdata_sum *sum, size_t index);

/* Writes the records, without a header, in the order of their bytes. 0 or -ENOMEM. */
int fdata_sum_write(const struct fdata_sum *sum, struct writer *out);
