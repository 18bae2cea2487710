#include "perf/reorder.h"

#include "base/sort.h"

enum {
	CHUNK_BYTES = 1 << 20,
	/* Enough work to share between cores. Copies are counted while they are still in cache. */
	FLUSH_BYTES = 16 << 20,
	FLUSH_COPIED_BYTES = 4 << 20,
	RECORD_WEIGHT_BYTES = 256, /* the least that a record counts for towards these */
};

static int start_chunk(struct reorder *order)
{
	size_t index = 0;

	while (index < order->chunks.count && order->chunks.items[index].state != CHUNK_FREE)
		index++;
	if (index == order->chunks.count) {
		struct reorder_chunk chunk = { .data = malloc(CHUNK_BYTES) };

		if (!chunk.data || vec_push(&order->chunks, chunk) < 0) {
			free(chunk.data);
			return -ENOMEM;
		}
	}
	order->filling = &order->chunks.items[index];
	*order->filling =
		(struct reorder_chunk){ .data = order->filling->data, .state = CHUNK_QUEUED };
	order->queued_chunks++;
	return 0;
}

static int copy_bytes(struct reorder *order, struct queued_record *record)
{
	size_t bytes = record->sample.stack_bytes;
	struct reorder_chunk *chunk;

	if ((!order->filling || order->filling->used + bytes > CHUNK_BYTES) &&
	    start_chunk(order) < 0)
		return -ENOMEM;
	chunk = order->filling;
	record->sample.stack = memcpy(chunk->data + chunk->used, record->sample.stack, bytes);
	chunk->used += bytes;
	chunk->newest = MAX(chunk->newest, record->time);
	return 0;
}

/* The counter has finished with the flush before, and has all records up to @time. */
static void recycle_chunks(struct reorder *order, uint64_t time)
{
	vec_foreach (chunk, &order->chunks) {
		if (chunk->state == CHUNK_COUNTING) {
			chunk->state = CHUNK_FREE;
		} else if (chunk->state == CHUNK_QUEUED && chunk->newest <= time) {
			chunk->state = CHUNK_COUNTING;
			order->queued_chunks--;
		}
	}
	if (order->filling && order->filling->state != CHUNK_QUEUED)
		order->filling = NULL;
}

/* The times and indexes of the whole queue, oldest first; NULL when out of memory. */
static struct sort_pair *sort_queue(const struct reorder *order)
{
	struct sort_pair *pairs = malloc(order->queue.count * sizeof(*pairs));

	for (size_t i = 0; pairs && i < order->queue.count; i++)
		pairs[i] = (struct sort_pair){ order->queue.items[i].time, i };
	if (pairs && sort_pairs(pairs, order->queue.count) < 0) {
		free(pairs);
		return NULL;
	}
	return pairs;
}

/* Among themselves, samples need no order. */
static bool needs_sorting(const struct reorder *order, uint64_t time)
{
	vec_foreach (record, &order->queue)
		if (!record->is_sample && record->time <= time)
			return true;
	return false;
}

static int deliver(struct reorder *order, uint64_t time, struct diag *diag)
{
	struct sort_pair *pairs = NULL;
	int ret = 0;

	if (time && needs_sorting(order, time)) {
		pairs = sort_queue(order);
		if (!pairs)
			return diag_nomem(diag);
	}
	for (size_t i = 0; i < order->queue.count; i++) {
		const struct queued_record *record =
			&order->queue.items[pairs ? pairs[i].value : i];
		const struct sample *sample = &record->sample;

		if (record->time > time)
			continue;
		ret = record->is_sample ? aggregator_sample(order->aggregator, sample, diag)
					: order->apply(order->aggregator, record, diag);
		if (ret < 0)
			break;
	}
	free(pairs);
	return ret < 0 ? ret : aggregator_count(order->aggregator, diag);
}

/* Delivers the records up to and including @time. */
static int flush(struct reorder *order, uint64_t time, struct diag *diag)
{
	struct byte_stream *stream = order->aggregator->stream;
	int ret = deliver(order, time, diag);
	size_t kept = 0;

	if (ret < 0)
		return ret;
	vec_foreach (record, &order->queue)
		if (record->time > time)
			order->queue.items[kept++] = *record;
	order->queue.count = kept;
	order->new_bytes = 0;
	recycle_chunks(order, time);
	byte_stream_release(stream, kept ? order->queue.items[0].sample.position : stream->offset);
	return 0;
}

static int flush_older_half(struct reorder *order, struct diag *diag)
{
	struct sort_pair *pairs = sort_queue(order);
	uint64_t middle;

	if (!pairs)
		return diag_nomem(diag);
	middle = pairs[order->queue.count / 2].key;
	free(pairs);
	return flush(order, middle, diag);
}

static bool is_full(const struct reorder *order)
{
	size_t max_bytes = order->has_marks ? REORDER_MAX_BYTES : REORDER_MAX_UNMARKED_BYTES;

	return order->queue.count >= REORDER_MAX_RECORDS ||
	       order->queued_chunks * CHUNK_BYTES > max_bytes;
}

int reorder_push(struct reorder *order, const struct queued_record *record, bool bytes_last,
		 struct diag *diag)
{
	if (vec_push(&order->queue, *record) < 0 ||
	    (!bytes_last && record->sample.stack_bytes &&
	     copy_bytes(order, &order->queue.items[order->queue.count - 1]) < 0))
		return diag_nomem(diag);
	order->newest = MAX(order->newest, record->time);
	order->new_bytes += MAX(record->sample.stack_bytes, RECORD_WEIGHT_BYTES);
	if (order->new_bytes >= (bytes_last ? FLUSH_BYTES : FLUSH_COPIED_BYTES) &&
	    (order->safe_time || !order->newest))
		return flush(order, order->safe_time, diag);
	return is_full(order) ? flush_older_half(order, diag) : 0;
}

void reorder_mark_round(struct reorder *order)
{
	order->safe_time = order->newest_at_mark;
	order->newest_at_mark = order->newest;
	order->has_marks |= order->newest > 0;
}

int reorder_finish(struct reorder *order, struct diag *diag)
{
	int ret = flush(order, order->newest, diag);

	return ret < 0 ? ret : stack_counter_wait(&order->aggregator->counter, diag);
}

void reorder_free(struct reorder *order)
{
	struct diag ignored;

	stack_counter_wait(&order->aggregator->counter, &ignored);
	vec_foreach (chunk, &order->chunks)
		free(chunk->data);
	vec_free(&order->chunks);
	vec_free(&order->queue);
}
