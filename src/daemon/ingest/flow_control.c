#include "daemon/ingest/flow_control.h"

#include "base/clock.h"
#include "base/thread.h"
#include "daemon/metrics.h"

enum {
	SMALL_BATCH_BYTES = 256 << 10,
	/* A batch needs no slot for this many records, and renews its slot with as many. */
	SLOT_RECORDS = 1400,
	SLOT_MAX_MS = 1000,
	/* Without a slot, so that a batch does not get far past SLOT_RECORDS. */
	SHORT_READ_BYTES = 16 << 10,

	MAX_OWED_REPLIES = 512,
	/* A sender may write many requests before it reads, unless memory is nearly used up. */
	MAX_UNSENT_BYTES = 1 << 20,
	MIN_UNSENT_BYTES = 4 << 10,

	/* While more batches are on their way and no sender waits, a flush is followed by a pause
	 * this many times as long, up to a limit. That bounds flushing's share of the time. */
	PAUSE_FACTOR = 16,
	PAUSE_MAX_US = 1000000,
	RETRY_INTERVAL_US = 1000000,
};

/* Reading */

static bool is_memory_short(const struct throttle *throttle)
{
	return *throttle->held_bytes > throttle->limits->batch_memory_bytes / 4;
}

/* The last eighth is kept for small batches, so that no flood of large ones shuts them out. */
static size_t large_batch_limit(const struct throttle *throttle)
{
	return throttle->limits->batch_memory_bytes / 8 * 7;
}

size_t throttle_hold(struct throttle *throttle, size_t *held, size_t bytes)
{
	size_t change = bytes - *held;

	if (!change)
		return *throttle->held_bytes;
	*held = bytes;
	metric_add(METRIC_BATCH_MEMORY, (int64_t)change);
	return atomic_fetch_add(throttle->held_bytes, change) + change;
}

int throttle_charge(struct throttle *throttle, struct throttled_batch *batch, size_t bytes,
		    struct diag *diag)
{
	bool has_grown = bytes > batch->held_bytes;
	size_t total = throttle_hold(throttle, &batch->held_bytes, bytes);
	size_t limit = bytes > SMALL_BATCH_BYTES ? large_batch_limit(throttle)
						 : throttle->limits->batch_memory_bytes;

	if (bytes > limit)
		return diag_fail(diag, -ERANGE, "the batch alone is over batch_memory; split it");
	if (has_grown && total > limit)
		return diag_fail(diag, -EAGAIN, "open batches have used up batch_memory");
	return 0;
}

bool throttle_release(struct throttle *throttle, struct throttled_batch *batch)
{
	throttle_hold(throttle, &batch->held_bytes, 0);
	if (!batch->slot || batch->slot->owner != batch)
		return false;
	*batch->slot = (struct read_slot){ 0 };
	return true;
}

static void renew_slot(struct read_slot *slot, uint64_t records)
{
	slot->records = records;
	slot->expiry_ms = MIN(clock_ms() + THROTTLE_STALL_MS, slot->start_ms + SLOT_MAX_MS);
}

static bool take_slot(struct throttle *throttle, struct throttled_batch *batch, uint64_t records)
{
	int64_t now_ms = clock_ms();

	for (size_t i = 0; i < THROTTLE_SLOTS; i++) {
		if (throttle->slots[i].expiry_ms > now_ms)
			continue;
		batch->slot = &throttle->slots[i];
		*batch->slot = (struct read_slot){ .owner = batch, .start_ms = now_ms };
		renew_slot(batch->slot, records);
		return true;
	}
	return false;
}

bool throttle_may_read(struct throttle *throttle, struct throttled_batch *batch, uint64_t records)
{
	struct read_slot *slot = batch->slot;

	if (slot && slot->owner == batch && records - slot->records >= SLOT_RECORDS)
		renew_slot(slot, records);
	if (slot || records < SLOT_RECORDS || !is_memory_short(throttle))
		return true;
	return take_slot(throttle, batch, records);
}

size_t throttle_read_bytes(const struct throttle *throttle, const struct throttled_batch *batch)
{
	bool has_slot = batch && batch->slot;

	return has_slot || !is_memory_short(throttle) ? THROTTLE_MAX_READ_BYTES : SHORT_READ_BYTES;
}

bool throttle_may_reserve(const struct throttle *throttle, const struct throttled_batch *batch,
			  size_t bytes)
{
	size_t limit = throttle->limits->batch_memory_bytes / (batch->slot ? 2 : 4);

	return *throttle->held_bytes + bytes < limit;
}

bool throttle_may_request(const struct throttle *throttle, size_t owed_count, size_t unsent_bytes)
{
	if (owed_count >= MAX_OWED_REPLIES || unsent_bytes >= MAX_UNSENT_BYTES)
		return false;
	return unsent_bytes < MIN_UNSENT_BYTES ||
	       *throttle->held_bytes <= large_batch_limit(throttle);
}

/* Flushing */

void flush_timer_init(struct flush_timer *timer)
{
	*timer = (struct flush_timer){ .lock = PTHREAD_MUTEX_INITIALIZER, .began_us = clock_us() };
	thread_cond_init(&timer->changed);
}

void flush_timer_note_counts(struct flush_timer *timer, size_t bytes, size_t limit)
{
	/* The last third takes what arrives during the flush. */
	bool is_nearly_full = bytes >= limit / 3 * 2;

	pthread_mutex_lock(&timer->lock);
	if (!timer->oldest_us || is_nearly_full)
		pthread_cond_signal(&timer->changed);
	if (!timer->oldest_us)
		timer->oldest_us = clock_us();
	timer->is_nearly_full |= is_nearly_full;
	pthread_mutex_unlock(&timer->lock);
}

void flush_timer_note_sender(struct flush_timer *timer, enum sender_state before,
			     enum sender_state now)
{
	bool is_first_to_wait;

	pthread_mutex_lock(&timer->lock);
	timer->senders[before]--;
	timer->senders[now]++;
	is_first_to_wait = now == SENDER_WAITING && timer->senders[now] == 1;
	if (is_first_to_wait)
		timer->waited_since_us = clock_us();
	if (timer->is_requested && (is_first_to_wait || !timer->senders[SENDER_SENDING]))
		pthread_cond_signal(&timer->changed);
	pthread_mutex_unlock(&timer->lock);
}

void flush_timer_request(struct flush_timer *timer)
{
	pthread_mutex_lock(&timer->lock);
	if (!timer->is_requested && timer->oldest_us) {
		timer->is_requested = true;
		pthread_cond_signal(&timer->changed);
	}
	pthread_mutex_unlock(&timer->lock);
}

void flush_timer_stop(struct flush_timer *timer)
{
	pthread_mutex_lock(&timer->lock);
	timer->is_stopping = true;
	pthread_cond_signal(&timer->changed);
	pthread_mutex_unlock(&timer->lock);
}

/* A sender that waits is held up for others only as long as a flush takes, which it would lose
 * anyway by just missing one. */
static int64_t requested_due_us(const struct flush_timer *timer)
{
	int64_t took_us = timer->ended_us - timer->began_us;
	int64_t paused_until_us = timer->ended_us + MIN(PAUSE_FACTOR * took_us, PAUSE_MAX_US);

	if (!timer->senders[SENDER_SENDING])
		return 0;
	if (!timer->senders[SENDER_WAITING])
		return paused_until_us;
	return MIN(paused_until_us, MAX(timer->waited_since_us, timer->ended_us) + took_us);
}

/* Returns INT64_MAX while there is nothing to flush. */
static int64_t due_us(const struct flush_timer *timer, struct daemon *daemon, bool is_failing)
{
	if (timer->is_stopping || timer->is_nearly_full)
		return 0;
	if (timer->is_requested)
		return requested_due_us(timer);
	if (timer->oldest_us)
		return timer->oldest_us + (int64_t)daemon_limits(daemon).flush_interval_s * 1000000;
	return is_failing ? timer->ended_us + RETRY_INTERVAL_US : INT64_MAX;
}

bool flush_timer_wait(struct flush_timer *timer, struct daemon *daemon, bool is_failing)
{
	bool goes_on;

	pthread_mutex_lock(&timer->lock);
	timer->ended_us = clock_us();
	for (;;) {
		int64_t due = due_us(timer, daemon, is_failing);
		struct timespec until = clock_timespec(due);

		if (due <= clock_us())
			break;
		if (due == INT64_MAX)
			pthread_cond_wait(&timer->changed, &timer->lock);
		else
			pthread_cond_timedwait(&timer->changed, &timer->lock, &until);
	}
	timer->began_us = clock_us();
	timer->oldest_us = 0;
	timer->is_requested = timer->is_nearly_full = false;
	goes_on = !timer->is_stopping;
	pthread_mutex_unlock(&timer->lock);
	return goes_on;
}
