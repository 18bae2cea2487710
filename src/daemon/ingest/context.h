/* context.h - what the sessions of one event loop work with.
 *
 * Threads: a context belongs to its loop. All loops use the shared part.
 */
#pragma once

#include "daemon/ingest/ack_worker.h"
#include "daemon/ingest/flusher.h"

struct ingest_shared {
	struct daemon *daemon;
	struct inflight inflight;
	/* A stream cannot be sent again, so it never shares a flush with a batch, whose token may
	 * fail it. Nor can a flood of one kind hold up the other. */
	struct flusher *batches, *streams;
	struct uploader *uploader;
	struct ack_worker *token_finder, *file_finder;
	/* The latest request that was put off for a limit or a clock. */
	struct postponement {
		pthread_mutex_t lock; /* a leaf */
		int64_t time_ms;
		struct diag why;
	} postponed;
	atomic_size_t sessions;
	atomic_size_t held_bytes; /* by open batches and by connections' buffers */
};

struct ingest_context {
	struct ingest_shared *shared;
	struct ingest_config limits; /* as of the current wake-up */
	struct throttle throttle;
	struct ack_queue completed;
};
