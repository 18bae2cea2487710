/* order.h - puts the records of perf.data back into the order in which they happened.
 *
 * perf empties the buffer of one CPU after another, so a sample can precede the mmap or exec that
 * explains it. It marks the end of each round over the CPUs, and no record after a mark is older
 * than the newest one before the mark before. Records wait here until that makes them safe, or,
 * without marks, until they are the older half of a full queue.
 */
#pragma once

#include "perf/replay.h"

enum {
	ORDER_MAX_RECORDS = 1 << 21,
	ORDER_MAX_BYTES = 1 << 30,
	ORDER_MAX_UNMARKED_BYTES = 1 << 26,
};

struct queued {
	uint64_t time;
	bool is_sample;
	/* Of any other record, `stack` and `stack_bytes` are the whole record. */
	struct sample sample;
};

/* Copies of bytes that would not stay where they were. */
struct chunk {
	uint8_t *data;
	size_t used;
	uint64_t newest;
	enum {
		CHUNK_FREE,
		CHUNK_QUEUED,
		CHUNK_COUNTING
	} state;
};

struct order {
	struct replay *replay;
	/* Hands a record that is no sample to the replay. */
	int (*apply)(struct replay *replay, const uint8_t *record, uint64_t offset,
		     struct diag *diag);
	VEC(struct queued) queue;
	VEC(struct chunk) chunks;
	struct chunk *filling; /* or NULL */
	size_t queued_chunks;
	size_t new_bytes; /* since the last flush */
	uint64_t newest, newest_at_mark, safe_time;
	bool has_marks;
};

/* Copies the bytes that @record points to, unless they last until order_free(). */
int order_push(struct order *order, const struct queued *record, bool bytes_last,
	       struct diag *diag);
void order_mark_round(struct order *order);

/* Delivers all that waits, and sees it counted. */
int order_finish(struct order *order, struct diag *diag);
void order_free(struct order *order);
