#include "daemon/ingest/flusher.h"

#include <stdatomic.h>
#include <sys/random.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/thread.h"
#include "daemon/metrics.h"

enum {
	/* Enough for every loop to find a free one. */
	SHARDS = 2 * PARALLEL_MAX_WORKERS,
	/* A second map for one series is worth its memory up to this part of map_memory. */
	PLENTIFUL_DIVISOR = 8,
	/* While more batches are on their way and no sender waits, a flush is followed by a pause
	 * this many times as long, up to a limit. That bounds flushing's share of the time. */
	LINGER_FACTOR = 16,
	LINGER_MAX_US = 1000000,
	PROBE_INTERVAL_US = 1000000,
	/* For a ticket and its claim. */
	TICKET_BYTES = 256,
};

struct shard {
	pthread_mutex_t lock;
	struct tally tally;
	size_t bytes;
	uint64_t generation; /* its index, plus SHARDS for each flush */
};

struct flusher {
	struct daemon *daemon;
	struct claims *claims;
	struct thread thread;
	atomic_size_t bytes;	      /* in the shards and in the flush under way */
	atomic_size_t bytes_flushing; /* the second of those */
	/* Its thread's alone. */
	int64_t flushed_us, flush_took_us; /* of the latest flush */
	bool is_failing;

	pthread_mutex_t lock; /* over what follows */
	pthread_cond_t changed;
	int64_t oldest_us;	   /* when the shards stopped being empty; 0 while they are */
	int senders[SENDER_MOODS]; /* the number for SENDER_IDLE means nothing */
	int64_t waited_since_us;   /* when the first of the waiting ones began to */
	bool is_hurried, is_pressed, is_stopping;

	struct shard shards[SHARDS];
	size_t mailbox_count;
	struct mailbox *mailboxes[];
};

static void account(struct flusher *flusher, int64_t bytes)
{
	flusher->bytes += (size_t)bytes;
	metric_add(METRIC_MAP_MEMORY, bytes);
}

static void note_addition(struct flusher *flusher, size_t limit)
{
	bool is_pressed = flusher->bytes >= flusher->bytes_flushing + limit / 3 * 2;

	pthread_mutex_lock(&flusher->lock);
	if (!flusher->oldest_us || is_pressed)
		pthread_cond_signal(&flusher->changed);
	if (!flusher->oldest_us)
		flusher->oldest_us = clock_us();
	flusher->is_pressed |= is_pressed;
	pthread_mutex_unlock(&flusher->lock);
}

static size_t home_of(const struct delivery *delivery)
{
	const char *binary = delivery->binary->text, *labels = delivery->labels->text;

	return XXH3_64bits_withSeed(labels, strlen(labels), XXH3_64bits(binary, strlen(binary)));
}

static struct shard *lock_shard(struct flusher *flusher, size_t home, bool may_stray)
{
	struct shard *shard;

	for (size_t step = 0; may_stray && step < SHARDS; step++) {
		shard = &flusher->shards[(home + step) % SHARDS];
		if (pthread_mutex_trylock(&shard->lock) == 0)
			return shard;
	}
	shard = &flusher->shards[home % SHARDS];
	pthread_mutex_lock(&shard->lock);
	return shard;
}

bool flusher_add(struct flusher *flusher, const struct delivery *delivery, struct ticket *ticket,
		 struct ticket *earlier)
{
	size_t limit = daemon_limits(flusher->daemon).map_memory_bytes;
	struct shard *shard = lock_shard(flusher, earlier ? earlier->generation : home_of(delivery),
					 flusher->bytes < limit / PLENTIFUL_DIVISOR);
	bool takes_ticket = !earlier || earlier->generation != shard->generation;
	size_t grown = tally_add(&shard->tally, delivery);

	metric_add(METRIC_RECORDS_RECEIVED, (int64_t)ticket->records);
	if (takes_ticket) {
		ticket->generation = shard->generation;
		STAILQ_INSERT_TAIL(&shard->tally.tickets, ticket, in_holder);
		grown += TICKET_BYTES;
	} else {
		earlier->records += ticket->records;
	}
	shard->bytes += grown;
	account(flusher, (int64_t)grown);
	pthread_mutex_unlock(&shard->lock);
	note_addition(flusher, limit);
	return takes_ticket;
}

void flusher_hurry(struct flusher *flusher)
{
	pthread_mutex_lock(&flusher->lock);
	if (!flusher->is_hurried && flusher->oldest_us) {
		flusher->is_hurried = true;
		pthread_cond_signal(&flusher->changed);
	}
	pthread_mutex_unlock(&flusher->lock);
}

void flusher_note_mood(struct flusher *flusher, enum sender_mood before, enum sender_mood now)
{
	bool is_first_to_wait;

	pthread_mutex_lock(&flusher->lock);
	flusher->senders[before]--;
	is_first_to_wait = flusher->senders[now]++ == 0 && now == SENDER_WAITING;
	if (is_first_to_wait)
		flusher->waited_since_us = clock_us();
	if (flusher->is_hurried && (is_first_to_wait || !flusher->senders[SENDER_SENDING]))
		pthread_cond_signal(&flusher->changed);
	pthread_mutex_unlock(&flusher->lock);
}

bool flusher_is_full(struct flusher *flusher, const struct ingest_config *limits)
{
	if (flusher->bytes < limits->map_memory_bytes)
		return false;
	/* A reload may have lowered the limit since the last addition. */
	flusher_hurry(flusher);
	return true;
}

static void empty_shards(struct flusher *flusher, struct tally *all)
{
	for (size_t i = 0; i < SHARDS; i++) {
		struct shard *shard = &flusher->shards[i];
		struct tally taken;

		tally_init(&taken);
		pthread_mutex_lock(&shard->lock);
		tally_absorb(&taken, &shard->tally);
		flusher->bytes_flushing += shard->bytes;
		shard->bytes = 0;
		shard->generation += SHARDS;
		pthread_mutex_unlock(&shard->lock);
		tally_absorb(all, &taken);
	}
}

static void report(struct flusher *flusher, int error, const struct diag *diag)
{
	/* Losing the race for a token to another daemon says nothing about the store. */
	bool is_failing = error < 0 && error != -EEXIST;

	metric_add(error < 0 ? METRIC_FLUSHES_FAILED : METRIC_FLUSHES, 1);
	if (is_failing)
		log_error("cannot store counts: %s; senders are told to retry", diag->text);
	else if (flusher->is_failing)
		log_info("counts are being stored again");
	flusher->is_failing = is_failing;
	metric_set(METRIC_FLUSH_FAILING, is_failing);
}

static void settle(struct flusher *flusher, struct ticket *ticket, int error,
		   const struct diag *diag)
{
	if (error == 0)
		metric_add(METRIC_RECORDS_STORED, (int64_t)ticket->records);
	else if (ticket->kind == TICKET_STREAM)
		metric_add(METRIC_STREAM_RECORDS_LOST, (int64_t)ticket->records);
	/* Whatever kept a shared flush out of the store, it is not this sender's fault. */
	ticket_judge_error(ticket, error == 0 || error == STORE_IN_DOUBT ? error : -EAGAIN, diag);
	claims_settle(flusher->claims, ticket, error == 0 ? &ticket->token.digest : NULL);
}

/* Senders may stay away from a daemon that is unhealthy, so it must find out by itself when the
 * store takes writes again. A token is the least that can be written, and it expires. */
static void probe(struct flusher *flusher)
{
	struct store_token token = { 0 };
	struct store_flush flush = { .tokens = &token, .token_count = 1 };
	struct diag diag;

	if (getrandom(&token.key, sizeof(token.key), 0) == sizeof(token.key) &&
	    store_commit(flusher->daemon->store, &flush, &diag) == 0)
		report(flusher, 0, &diag);
}

static void flush(struct flusher *flusher)
{
	struct ticket *ticket;
	struct tally tally;
	struct diag diag;
	int ret = 0;

	tally_init(&tally);
	empty_shards(flusher, &tally);
	if (!STAILQ_EMPTY(&tally.tickets)) {
		ret = tally_commit(&tally, flusher->daemon->store, &diag);
		report(flusher, ret, &diag);
	} else if (flusher->is_failing) {
		probe(flusher);
	}
	tally_drop_counts(&tally);
	account(flusher, -(int64_t)flusher->bytes_flushing);
	flusher->bytes_flushing = 0;
	while ((ticket = ticket_list_pop(&tally.tickets)))
		settle(flusher, ticket, ret, &diag);
	for (size_t i = 0; i < flusher->mailbox_count; i++)
		mailbox_wake(flusher->mailboxes[i]);
}

/* A sender that waits is held up for others only as long as a flush takes, which it would lose
 * anyway by just missing one. */
static int64_t hurried_due_us(const struct flusher *flusher)
{
	int64_t took_us = flusher->flush_took_us;
	int64_t until_us = flusher->flushed_us + MIN(LINGER_FACTOR * took_us, LINGER_MAX_US);

	if (!flusher->senders[SENDER_SENDING])
		return 0;
	if (!flusher->senders[SENDER_WAITING])
		return until_us;
	return MIN(until_us, MAX(flusher->waited_since_us, flusher->flushed_us) + took_us);
}

/* When the next flush is due; INT64_MAX while there is nothing to flush. */
static int64_t due_us(const struct flusher *flusher)
{
	if (flusher->is_stopping || flusher->is_pressed)
		return 0;
	if (flusher->is_hurried)
		return hurried_due_us(flusher);
	if (!flusher->oldest_us)
		return flusher->is_failing ? flusher->flushed_us + PROBE_INTERVAL_US : INT64_MAX;
	return flusher->oldest_us +
	       (int64_t)daemon_limits(flusher->daemon).flush_interval_s * 1000000;
}

/* Returns false if this flush is the last. */
static bool await_flush(struct flusher *flusher)
{
	bool goes_on;

	pthread_mutex_lock(&flusher->lock);
	for (int64_t due; (due = due_us(flusher)) > clock_us();) {
		struct timespec until = clock_timespec(due);

		if (due == INT64_MAX)
			pthread_cond_wait(&flusher->changed, &flusher->lock);
		else
			pthread_cond_timedwait(&flusher->changed, &flusher->lock, &until);
	}
	flusher->oldest_us = 0;
	flusher->is_hurried = flusher->is_pressed = false;
	goes_on = !flusher->is_stopping;
	pthread_mutex_unlock(&flusher->lock);
	return goes_on;
}

static void *run(void *argument)
{
	struct flusher *flusher = argument;

	for (bool goes_on = true; goes_on;) {
		int64_t start_us;

		goes_on = await_flush(flusher);
		start_us = clock_us();
		flush(flusher);
		flusher->flushed_us = clock_us();
		flusher->flush_took_us = flusher->flushed_us - start_us;
	}
	return NULL;
}

int flusher_start(struct daemon *daemon, struct claims *claims, struct mailbox *const *mailboxes,
		  size_t count, struct flusher **out, struct diag *diag)
{
	struct flusher *flusher = calloc(1, sizeof(*flusher) + count * sizeof(struct mailbox *));
	int ret;

	if (!flusher)
		return diag_nomem(diag);
	flusher->daemon = daemon;
	flusher->claims = claims;
	flusher->mailbox_count = count;
	for (size_t i = 0; i < count; i++)
		flusher->mailboxes[i] = mailboxes[i];
	pthread_mutex_init(&flusher->lock, NULL);
	thread_cond_init(&flusher->changed);
	for (size_t i = 0; i < SHARDS; i++) {
		pthread_mutex_init(&flusher->shards[i].lock, NULL);
		tally_init(&flusher->shards[i].tally);
		flusher->shards[i].generation = i;
	}
	ret = thread_start(&flusher->thread, "flusher", run, flusher, diag);
	if (ret < 0) {
		flusher_stop(flusher);
		return ret;
	}
	*out = flusher;
	return 0;
}

void flusher_stop(struct flusher *flusher)
{
	if (!flusher)
		return;
	pthread_mutex_lock(&flusher->lock);
	flusher->is_stopping = true;
	pthread_cond_signal(&flusher->changed);
	pthread_mutex_unlock(&flusher->lock);
	thread_join(&flusher->thread);
	pthread_cond_destroy(&flusher->changed);
	free(flusher);
}
