/* flow_control.h - decides how much is read from senders, and when counts are flushed.
 *
 * A batch stays in memory until its END. If many large ones were read side by side, they would all
 * grow until most had to be refused. So while memory is short, each loop's throttle reads only two
 * large batches at a time, and the others wait in their sockets.
 *
 * A flush costs about the same whether it sums one batch or a hundred, but every reply waits for
 * one. So each flusher's timer delays a flush while more batches are on their way, and only as far
 * as the senders can bear. docs/architecture.md gives all of the rules together.
 *
 * Threads: a throttle belongs to its loop. Any thread may call a flush timer, under whose lock only
 * the configuration's lock is taken.
 */
#pragma once

#include "daemon/daemon.h"

enum {
	/* This needs few system calls, and the text is still in the cache when it is parsed. */
	THROTTLE_MAX_READ_BYTES = 64 << 10,
	THROTTLE_READS = 4, /* for one connection in one wake-up */
	THROTTLE_SLOTS = 2,
	/* A batch that stalls for this long is still read, but its slot goes to the next. */
	THROTTLE_STALL_MS = 100,
};

/* The right to read a large batch while memory is short. */
struct read_slot {
	const struct throttled_batch *owner; /* or NULL */
	int64_t start_ms, expiry_ms;
	uint64_t records; /* that the owner had when the slot was last renewed */
};

struct throttle {
	const struct ingest_config *limits;
	atomic_size_t *held_bytes; /* by all loops together, which batch_memory limits */
	struct read_slot slots[THROTTLE_SLOTS];
};

/* What a throttle knows of one open batch. It starts zeroed. */
struct throttled_batch {
	size_t held_bytes;
	struct read_slot *slot; /* the one that it got, even if another has it now; or NULL */
};

/* Sets *held, which is one holder's part of the total, to @bytes. Returns the new total. */
size_t throttle_hold(struct throttle *throttle, size_t *held, size_t bytes);

/* Notes the batch's size. -ERANGE if it can never fit, and -EAGAIN if it does not fit now. */
int throttle_charge(struct throttle *throttle, struct throttled_batch *batch, size_t bytes,
		    struct diag *diag);

/* Forgets the batch. Returns true if that frees a slot, for which others may be waiting. */
bool throttle_release(struct throttle *throttle, struct throttled_batch *batch);

/* Whether more may be read of a batch that has @records. It takes a slot if it needs one. */
bool throttle_may_read(struct throttle *throttle, struct throttled_batch *batch, uint64_t records);

/* How much to read at a time for a connection, whose open batch is @batch or NULL. */
size_t throttle_read_bytes(const struct throttle *throttle, const struct throttled_batch *batch);

/* Whether the batch may allocate @bytes before it needs them. */
bool throttle_may_reserve(const struct throttle *throttle, const struct throttled_batch *batch,
			  size_t bytes);

/* Whether a connection may send more requests while it has these replies outstanding. */
bool throttle_may_request(const struct throttle *throttle, size_t owed_count, size_t unsent_bytes);

enum sender_state {
	SENDER_IDLE,
	SENDER_SENDING, /* it is in the middle of a batch */
	SENDER_WAITING, /* it has stopped sending, and is owed a reply */
	SENDER_STATES,
};

struct flush_timer {
	pthread_mutex_t lock; /* over all that follows */
	pthread_cond_t changed;
	int64_t oldest_us;	    /* when the shards stopped being empty; 0 while they are */
	int senders[SENDER_STATES]; /* the number for SENDER_IDLE means nothing */
	int64_t waited_since_us;    /* when the first of the waiting senders began to wait */
	int64_t began_us, ended_us; /* of the latest flush */
	bool is_requested, is_nearly_full, is_stopping;
};

void flush_timer_init(struct flush_timer *timer);

/* Says that counts were added, so that the shards now hold @bytes of the @limit. */
void flush_timer_note_counts(struct flush_timer *timer, size_t bytes, size_t limit);

/* Says that a sender's state has changed. Each one starts and ends as SENDER_IDLE. */
void flush_timer_note_sender(struct flush_timer *timer, enum sender_state before,
			     enum sender_state now);

/* Says that a reply or a sender waits for the counts that have been added. */
void flush_timer_request(struct flush_timer *timer);

/* Makes the last flush due. */
void flush_timer_stop(struct flush_timer *timer);

/* The flusher calls this between flushes. It returns when the next is due, and false if that is the
 * last. While the store @is_failing, one is due every second even if nothing was added. */
bool flush_timer_wait(struct flush_timer *timer, struct daemon *daemon, bool is_failing);
