/* flusher.h - shards that sum what arrives, and the thread that moves them to the store.
 *
 * Each event loop adds to a shard of its own, so loops never wait for each other. A flush swaps
 * all shards out, commits them as one transaction, and posts their tickets with its outcome.
 * What a flush could not store is discarded.
 *
 * Threads: any may call. A shard's lock comes before the flusher's, and no I/O is done under
 * either.
 */
#pragma once

#include "daemon/claims.h"
#include "daemon/daemon.h"
#include "daemon/tally.h"

struct flusher;

/* Makes one shard for each of @mailboxes, which it wakes whenever it has freed memory. */
int flusher_start(struct daemon *daemon, struct claims *claims, struct mailbox *const *mailboxes,
		  size_t count, struct flusher **out, struct diag *diag);

/* Flushes what is left. Nothing may be added from now on. */
void flusher_stop(struct flusher *flusher);

/*
 * Adds the traces to that shard and takes the ticket; -ENOMEM does neither. If @earlier is a ticket
 * that has not left the shard yet, it stands for these records too: the result is 1, and @ticket is
 * not taken.
 */
int flusher_add(struct flusher *flusher, size_t index, const struct delivery *delivery,
		struct ticket *ticket, struct ticket *earlier);

/* Says that a reply waits for what has been added. */
void flusher_hurry(struct flusher *flusher);

/* Counts the senders that are in the middle of a batch. While there are any, a hurried flush may
 * wait a moment for them to share it. */
void flusher_expect(struct flusher *flusher, int change);

/* Whether senders must wait until a flush has freed memory. */
bool flusher_is_full(struct flusher *flusher, const struct ingest_config *limits);
