/* reorder.h - puts the records of perf.data back into the order in which they happened.
 *
 * perf empties the buffer of one CPU after another, so a sample can precede the mmap or exec that
 * explains it. It marks the end of each round over the CPUs, and no record after a mark is older
 * than the newest one before the mark before. Records wait here until that makes them safe, or,
 * without marks, until they are the older half of a full queue.
 */
#pragma once

#include "perf/aggregator.h"

enum {
	REORDER_MAX_RECORDS = 1 << 21,
	REORDER_MAX_BYTES = 1 << 30,
	REORDER_MAX_UNMARKED_BYTES = 1 << 26,
};

struct queued_record {
	uint64_t time;
	bool is_sample;
	/* Of any other record, `stack` and `stack_bytes` are the whole record. */
	struct sample sample;
};

/* Copies of bytes that would not stay where they were. */
struct reorder_chunk {
	uint8_t *data;
	size_t used;
	uint64_t newest;
	enum {
		CHUNK_FREE,
		CHUNK_QUEUED,
		CHUNK_COUNTING
	} state;
};

struct reorder {
	struct aggregator *aggregator;
	/* Hands a record that is no sample to the aggregator. */
	int (*apply)(struct aggregator *aggregator, const struct queued_record *record,
		     struct diag *diag);
	VEC(struct queued_record) queue;
	VEC(struct reorder_chunk) chunks;
	struct reorder_chunk *filling; /* or NULL */
	size_t queued_chunks;
	size_t new_bytes; /* since the last flush */
	uint64_t newest, newest_at_mark, safe_time;
	bool has_marks;
};

/* Copies the bytes that @record points to, unless they last until reorder_free(). */
int reorder_push(struct reorder *order, const struct queued_record *record, bool bytes_last,
		 struct diag *diag);
void reorder_mark_round(struct reorder *order);

/* Delivers all that waits, and sees it counted. */
int reorder_finish(struct reorder *order, struct diag *diag);
void reorder_free(struct reorder *order);
