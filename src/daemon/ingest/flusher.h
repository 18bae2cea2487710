/* flusher.h - shards that sum what arrives, and the thread that moves them to the store.
 *
 * A shard is a memtable with its own lock. Each binary and label set has a home shard, so its
 * traces are held once, whichever loops they come through. While memory is plentiful, a loop that
 * finds that shard locked takes the next one. A flush swaps all shards out, commits them as one
 * transaction, and completes their acks with its outcome. The counts of a batch and its ack are in
 * the same shard, so a commit takes both or neither. What a flush could not store is discarded, and
 * its senders are told to retry.
 *
 * Threads: any may call. A shard's lock is a leaf, and no I/O is done under it.
 */
#pragma once

#include "daemon/ingest/flow_control.h"
#include "daemon/ingest/inflight.h"
#include "daemon/ingest/memtable.h"

struct flusher;

/* It wakes the loops of @queues whenever it has freed memory. */
int flusher_start(struct daemon *daemon, struct inflight *inflight, struct ack_queue *const *queues,
		  size_t count, struct flusher **out, struct diag *diag);

/* Flushes what is left. Nothing may be added from now on. */
void flusher_stop(struct flusher *flusher);

/* Adds the traces, takes the ack and returns true. But if @earlier is an ack that is still in its
 * shard, that may stand for these records too, and the result is then false. So a stream of many
 * small writes needs only one ack for each flush. */
bool flusher_add(struct flusher *flusher, const struct memtable_input *input, struct ack *ack,
		 struct ack *earlier);

struct flush_timer *flusher_timer(struct flusher *flusher);

/* Whether senders must wait until a flush has freed memory. */
bool flusher_is_full(struct flusher *flusher, const struct ingest_config *limits);
