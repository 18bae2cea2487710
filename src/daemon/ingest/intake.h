/* intake.h - what the sessions of one event loop work with, and the memory that they may hold.
 *
 * Threads: an intake is its loop's alone. What it points to is shared by all loops.
 */
#pragma once

#include <stdatomic.h>

#include "daemon/ingest/flusher.h"
#include "daemon/metrics.h"

struct intake_shared {
	struct daemon *daemon;
	struct claims claims;
	/* A stream cannot be sent again, so it never shares a flush with a batch, whose token may
	 * fail it. Nor can a flood of one kind hold up the other. */
	struct flusher *batches, *streams;
	struct uploader *uploader;
	atomic_size_t held_bytes; /* by open batches and by connections' buffers */
};

enum {
	/* How many large batches a loop reads at a time while memory is crowded. */
	INTAKE_TURNS = 2,
	/* A batch that stalls for the first time, or takes the second in all, keeps going but no
	 * longer holds up the next. */
	INTAKE_TURN_MS = 100,
	INTAKE_LONGEST_TURN_MS = 1000,
};

struct turn {
	const struct batch *batch; /* or NULL */
	int64_t start_ms, end_ms;
	uint64_t records; /* of the batch, when the end was last put off */
};

struct intake {
	struct intake_shared *shared;
	struct ingest_config limits; /* as of the current wake-up */
	struct mailbox mailbox;
	struct turn turns[INTAKE_TURNS];
};

/* Makes *held, one holder's part of held_bytes, @bytes. Returns the new total. */
static inline size_t intake_hold(struct intake *intake, size_t *held, size_t bytes)
{
	size_t change = bytes - *held;

	if (!change)
		return atomic_load(&intake->shared->held_bytes);
	*held = bytes;
	metric_add(METRIC_BATCH_MEMORY, (int64_t)change);
	return atomic_fetch_add(&intake->shared->held_bytes, change) + change;
}

/* What large holders may take together. The rest is kept for small ones, so that no flood shuts
 * those out. */
static inline size_t intake_large_share(const struct intake *intake)
{
	return intake->limits.batch_memory_bytes / 8 * 7;
}

/* From here on large batches take turns. Read side by side, they would all grow until most of
 * them had to be discarded. */
static inline bool intake_is_crowded(const struct intake *intake)
{
	return intake->shared->held_bytes > intake->limits.batch_memory_bytes / 4;
}

static inline bool intake_is_tight(const struct intake *intake)
{
	return intake->shared->held_bytes > intake_large_share(intake);
}
