#include "daemon/ingest/flusher.h"

#include "base/hash.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/random.h"
#include "base/thread.h"
#include "daemon/metrics.h"

enum {
	/* This is enough for every loop to find a free one. */
	SHARDS = 2 * PARALLEL_MAX_WORKERS,
	/* The memory of an ack and of its token in flight. */
	ACK_BYTES = 512,
};

struct shard {
	pthread_mutex_t lock; /* over all that follows */
	struct memtable memtable;
	struct ack_list acks;
	size_t bytes;
	uint64_t generation; /* its index, plus SHARDS for each flush */
};

struct flusher {
	struct daemon *daemon;
	struct inflight *inflight;
	struct thread thread;
	struct flush_timer timer;
	atomic_size_t bytes;	   /* in the shards and in the flush under way */
	atomic_size_t shard_bytes; /* in the shards alone */
	bool is_failing;	   /* only its thread uses this */
	struct shard shards[SHARDS];
	size_t queue_count;
	struct ack_queue *queues[];
};

static void account(struct flusher *flusher, int64_t bytes)
{
	flusher->bytes += (size_t)bytes;
	metric_add(METRIC_MAP_MEMORY, bytes);
}

static size_t home_shard(const struct memtable_input *input)
{
	return hash_text(hash_text(0, input->binary->text), input->labels->text);
}

static struct shard *lock_shard(struct flusher *flusher, size_t home, bool may_take_another)
{
	struct shard *shard;

	for (size_t step = 0; may_take_another && step < SHARDS; step++) {
		shard = &flusher->shards[(home + step) % SHARDS];
		if (pthread_mutex_trylock(&shard->lock) == 0)
			return shard;
	}
	shard = &flusher->shards[home % SHARDS];
	pthread_mutex_lock(&shard->lock);
	return shard;
}

bool flusher_add(struct flusher *flusher, const struct memtable_input *input, struct ack *ack,
		 struct ack *earlier)
{
	size_t limit = daemon_limits(flusher->daemon).map_memory_bytes;
	size_t home = earlier ? earlier->generation : home_shard(input);
	/* A second map for one series is worth its memory only while there is plenty. */
	struct shard *shard = lock_shard(flusher, home, flusher->bytes < limit / 8);
	bool takes_ack = !earlier || earlier->generation != shard->generation;
	size_t grown = memtable_add(&shard->memtable, input);

	metric_add(METRIC_RECORDS_RECEIVED, (int64_t)ack->records);
	if (takes_ack) {
		ack->generation = shard->generation;
		STAILQ_INSERT_TAIL(&shard->acks, ack, in_worker);
		grown += ACK_BYTES + vec_bytes(&ack->names) + vec_bytes(&ack->losses);
	} else {
		earlier->records += ack->records;
	}
	shard->bytes += grown;
	flusher->shard_bytes += grown;
	account(flusher, (int64_t)grown);
	pthread_mutex_unlock(&shard->lock);
	flush_timer_note_counts(&flusher->timer, flusher->shard_bytes, limit);
	return takes_ack;
}

struct flush_timer *flusher_timer(struct flusher *flusher)
{
	return &flusher->timer;
}

bool flusher_is_full(struct flusher *flusher, const struct ingest_config *limits)
{
	if (flusher->bytes < limits->map_memory_bytes)
		return false;
	/* A reload may have lowered the limit since the last addition. */
	flush_timer_request(&flusher->timer);
	return true;
}

/* Moves the contents of each shard to @memtable and @acks, and returns their memory. */
static size_t swap_shards(struct flusher *flusher, struct memtable *memtable, struct ack_list *acks)
{
	size_t bytes = 0;

	for (size_t i = 0; i < SHARDS; i++) {
		struct shard *shard = &flusher->shards[i];
		struct memtable taken;

		pthread_mutex_lock(&shard->lock);
		taken = shard->memtable;
		shard->memtable = (struct memtable){ 0 };
		STAILQ_CONCAT(acks, &shard->acks);
		bytes += shard->bytes;
		flusher->shard_bytes -= shard->bytes;
		shard->bytes = 0;
		shard->generation += SHARDS;
		pthread_mutex_unlock(&shard->lock);
		memtable_absorb(memtable, &taken);
	}
	return bytes;
}

static int commit(struct flusher *flusher, struct memtable *memtable, const struct ack_list *acks,
		  struct diag *diag)
{
	VEC(struct store_token) tokens = { 0 };
	struct store_flush flush = { 0 };
	const struct ack *ack;
	int ret;

	STAILQ_FOREACH (ack, acks, in_worker) {
		if ((ack->has_token && vec_push(&tokens, ack->token) < 0) ||
		    (ack->has_token && ack->bare_token.is_optional &&
		     vec_push(&tokens, ack->bare_token) < 0) ||
		    vec_append(&flush.names, &ack->names) < 0 ||
		    vec_append(&flush.losses, &ack->losses) < 0) {
			ret = diag_nomem(diag);
			goto out;
		}
	}
	flush.tokens = tokens.items;
	flush.token_count = tokens.count;
	ret = memtable_commit(memtable, flush, flusher->daemon->store, diag);
out:
	vec_free(&tokens);
	vec_free(&flush.names);
	vec_free(&flush.losses);
	return ret;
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

static void complete(struct flusher *flusher, struct ack *ack, int error, const struct diag *diag)
{
	if (error == 0)
		metric_add(METRIC_RECORDS_STORED, (int64_t)ack->records);
	else if (ack->kind == ACK_STREAM)
		metric_add(METRIC_STREAM_RECORDS_LOST, (int64_t)ack->records);
	/* Whatever kept a shared flush out of the store, it is not this sender's fault. */
	ack_set_error(ack, error == 0 || error == STORE_IN_DOUBT ? error : -EAGAIN, diag);
	inflight_complete(flusher->inflight, ack, error == 0 ? &ack->token.digest : NULL);
}

/* Senders may stay away from a daemon that is unhealthy, so it must find out by itself when the
 * store takes writes again. A token is the least that can be written, and it expires. */
static void probe_store(struct flusher *flusher)
{
	struct store_token token = { 0 };
	struct store_flush flush = { .tokens = &token, .token_count = 1 };
	struct diag diag;

	if (random_bytes(&token.key, sizeof(token.key), &diag) == 0 &&
	    store_commit(flusher->daemon->store, &flush, &diag) == 0)
		report(flusher, 0, &diag);
}

static void flush(struct flusher *flusher)
{
	struct ack_list acks = STAILQ_HEAD_INITIALIZER(acks);
	struct memtable memtable = { 0 };
	size_t bytes = swap_shards(flusher, &memtable, &acks);
	struct diag diag;
	int ret = 0;

	if (!STAILQ_EMPTY(&acks)) {
		ret = commit(flusher, &memtable, &acks, &diag);
		report(flusher, ret, &diag);
	} else if (flusher->is_failing) {
		probe_store(flusher);
	}
	memtable_free(&memtable);
	account(flusher, -(int64_t)bytes);
	while (!STAILQ_EMPTY(&acks))
		complete(flusher, ack_list_pop(&acks), ret, &diag);
	for (size_t i = 0; i < flusher->queue_count; i++)
		ack_queue_wake(flusher->queues[i]);
}

static void *run_flusher(void *argument)
{
	struct flusher *flusher = argument;

	while (flush_timer_wait(&flusher->timer, flusher->daemon, flusher->is_failing))
		flush(flusher);
	flush(flusher);
	return NULL;
}

int flusher_start(struct daemon *daemon, struct inflight *inflight, struct ack_queue *const *queues,
		  size_t count, struct flusher **out, struct diag *diag)
{
	struct flusher *flusher = calloc(1, sizeof(*flusher) + count * sizeof(struct ack_queue *));
	int ret;

	if (!flusher)
		return diag_nomem(diag);
	flusher->daemon = daemon;
	flusher->inflight = inflight;
	flusher->queue_count = count;
	for (size_t i = 0; i < count; i++)
		flusher->queues[i] = queues[i];
	flush_timer_init(&flusher->timer);
	for (size_t i = 0; i < SHARDS; i++) {
		pthread_mutex_init(&flusher->shards[i].lock, NULL);
		STAILQ_INIT(&flusher->shards[i].acks);
		flusher->shards[i].generation = i;
	}
	ret = thread_start(&flusher->thread, "flusher", run_flusher, flusher, diag);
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
	flush_timer_stop(&flusher->timer);
	thread_join(&flusher->thread);
	pthread_cond_destroy(&flusher->timer.changed);
	free(flusher);
}
