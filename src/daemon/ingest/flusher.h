/* flusher.h - shards that sum what arrives, and the thread that moves them to the store.
 *
 * A binary and label set has a home shard, so its traces are held and sorted once, whichever loops
 * they come through. While memory is plentiful, a loop that finds that shard busy takes the next
 * one. A flush swaps all shards out, commits them as one transaction, and posts their tickets with
 * its outcome. What a flush could not store is discarded.
 *
 * Threads: any may call. A shard's lock comes before the flusher's, and no I/O is done under
 * either.
 */
#pragma once

#include "daemon/daemon.h"
#include "daemon/ingest/claims.h"
#include "daemon/ingest/tally.h"

struct flusher;

/* What a sender is doing. It decides how long a hurried flush waits for more to share it. */
enum sender_mood {
	SENDER_IDLE,
	SENDER_SENDING, /* it is in the middle of a batch */
	SENDER_WAITING, /* it has stopped, and is owed a reply */
	SENDER_MOODS,
};

/* It wakes @mailboxes whenever it has freed memory. */
int flusher_start(struct daemon *daemon, struct claims *claims, struct mailbox *const *mailboxes,
		  size_t count, struct flusher **out, struct diag *diag);

/* Flushes what is left. Nothing may be added from now on. */
void flusher_stop(struct flusher *flusher);

/* Adds the traces and takes
 * the ticket. But if @earlier is a ticket that has not left its shard yet, that may stand for these
 * records too: @ticket is then not taken, and the result is false. */
bool flusher_add(struct flusher *flusher, const struct delivery *delivery, struct ticket *ticket,
		 struct ticket *earlier);

/* Says that a reply waits for what has been added. */
void flusher_hurry(struct flusher *flusher);

/* Says that one sender's mood has changed. Each starts and ends as SENDER_IDLE. */
void flusher_note_mood(struct flusher *flusher, enum sender_mood before, enum sender_mood now);

/* Whether senders must wait until a flush has freed memory. */
bool flusher_is_full(struct flusher *flusher, const struct ingest_config *limits);
