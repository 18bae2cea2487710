#include "daemon/tally.h"

#include <xxhash.h>

#define HASH_NONFATAL_OOM 1
#define HASH_FUNCTION(key, length, hash) ((hash) = (unsigned)XXH3_64bits(key, length))
#include <uthash.h>

#include "trace/map.h"

struct series_key {
	int64_t window;
	struct trace_key traces;
	struct labels labels;
};

/* Leaves out the padding at its end. */
#define KEY_BYTES (offsetof(struct series_key, labels) + sizeof(struct labels))

struct tally_series {
	UT_hash_handle hh;
	struct series_key key;
	struct trace_map map;
	int64_t first_time, last_time;
	uint64_t batches;
};

void tally_init(struct tally *tally)
{
	tally->series = NULL;
	STAILQ_INIT(&tally->tickets);
}

static void series_free(struct tally_series *series)
{
	trace_map_free(&series->map);
	free(series);
}

static struct tally_series *find(struct tally *tally, const struct series_key *key)
{
	struct tally_series *series;

	HASH_FIND(hh, tally->series, key, KEY_BYTES, series);
	return series;
}

/* Frees @series on failure. */
static int insert(struct tally *tally, struct tally_series *series)
{
	HASH_ADD(hh, tally->series, key, KEY_BYTES, series);
	if (series->hh.tbl)
		return 0;
	series_free(series);
	return -ENOMEM;
}

/* Returns the first series, which leads to the others, and leaves the tally without any. */
static struct tally_series *take_series(struct tally *tally)
{
	struct tally_series *first = tally->series;

	HASH_CLEAR(hh, tally->series);
	return first;
}

static struct series_key key_of(const struct delivery *delivery, const struct trace_group *group)
{
	return (struct series_key){ .window = delivery->time / STORE_WINDOW_S,
				    .traces = group->key,
				    .labels = *delivery->labels };
}

static int make_room(struct tally *tally, const struct series_key *key, size_t traces,
		     size_t *grown)
{
	struct tally_series *series = find(tally, key);
	size_t before;
	int ret;

	if (!series) {
		series = malloc(sizeof(*series));
		if (!series)
			return -ENOMEM;
		*series = (struct tally_series){ .key = *key, .first_time = INT64_MAX };
		if (insert(tally, series) < 0)
			return -ENOMEM;
		*grown += sizeof(*series);
	}
	before = trace_map_bytes(&series->map);
	ret = trace_map_reserve(&series->map, traces);
	*grown += trace_map_bytes(&series->map) - before;
	return ret;
}

static void series_add(struct tally_series *series, const struct trace_list *traces,
		       int64_t first_time, int64_t last_time, uint64_t batches)
{
	trace_map_add(&series->map, traces->items, traces->count);
	series->first_time = MIN(series->first_time, first_time);
	series->last_time = MAX(series->last_time, last_time);
	series->batches += batches;
}

int tally_add(struct tally *tally, const struct delivery *delivery, size_t *grown)
{
	const struct trace_set *set = delivery->set;

	for (size_t i = 0; i < set->count; i++) {
		struct series_key key = key_of(delivery, set->items[i]);
		size_t count = set->items[i]->traces.count;

		if (count && make_room(tally, &key, count, grown) < 0)
			return -ENOMEM;
	}
	for (size_t i = 0; i < set->count; i++) {
		struct series_key key = key_of(delivery, set->items[i]);
		const struct trace_list *traces = &set->items[i]->traces;

		if (traces->count)
			series_add(find(tally, &key), traces, delivery->time, delivery->time, 1);
	}
	return 0;
}

static int absorb_series(struct tally *sum, struct tally_series *part)
{
	struct tally_series *series = find(sum, &part->key);
	int ret;

	if (!series)
		return insert(sum, part);
	ret = trace_map_reserve(&series->map, part->map.traces.count);
	if (ret == 0)
		series_add(series, &part->map.traces, part->first_time, part->last_time,
			   part->batches);
	series_free(part);
	return ret;
}

int tally_absorb(struct tally *sum, struct tally *part)
{
	int ret = 0;

	STAILQ_CONCAT(&sum->tickets, &part->tickets);
	for (struct tally_series *series = take_series(part), *next; series; series = next) {
		next = series->hh.next;
		if (absorb_series(sum, series) < 0)
			ret = -ENOMEM;
	}
	return ret;
}

void tally_move(struct tally *to, struct tally *from)
{
	to->series = from->series;
	from->series = NULL;
	STAILQ_CONCAT(&to->tickets, &from->tickets);
}

static struct store_run run_of(const struct tally_series *series)
{
	return (struct store_run){
		.key = &series->key.traces,
		.labels = series->key.labels.text,
		.first_time = series->first_time,
		.last_time = series->last_time,
		.batches = series->batches,
		.traces = &series->map.traces,
	};
}

int tally_commit(struct tally *tally, struct store *store, struct diag *diag)
{
	VEC(struct store_token) tokens = { 0 };
	VEC(struct store_run) runs = { 0 };
	const struct ticket *ticket;
	int ret = 0;

	for (struct tally_series *at = tally->series; ret == 0 && at; at = at->hh.next) {
		trace_map_seal(&at->map);
		ret = trace_list_normalize(&at->map.traces);
		if (ret == 0 && at->map.traces.count)
			ret = vec_push(&runs, run_of(at));
	}
	STAILQ_FOREACH (ticket, &tally->tickets, in_holder)
		if (ret == 0 && ticket->has_token)
			ret = vec_push(&tokens, ticket->token);
	if (ret == 0) {
		struct store_flush flush = { runs.items, runs.count, tokens.items, tokens.count };

		ret = store_commit(store, &flush, diag);
	} else {
		ret = diag_nomem(diag);
	}
	vec_free(&tokens);
	vec_free(&runs);
	return ret;
}

void tally_drop_counts(struct tally *tally)
{
	for (struct tally_series *series = take_series(tally), *next; series; series = next) {
		next = series->hh.next;
		series_free(series);
	}
}
