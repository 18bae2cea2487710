#include "daemon/ingest/tally.h"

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
	*tally = (struct tally){ 0 };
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
static bool insert(struct tally *tally, struct tally_series *series)
{
	HASH_ADD(hh, tally->series, key, KEY_BYTES, series);
	if (series->hh.tbl)
		return true;
	series_free(series);
	return false;
}

/* Returns the first series, which leads to the others, and leaves the tally without any. */
static struct tally_series *take_series(struct tally *tally)
{
	struct tally_series *first = tally->series;

	HASH_CLEAR(hh, tally->series);
	return first;
}

static bool series_add(struct tally_series *series, struct trace_list *traces, int64_t first_time,
		       int64_t last_time, uint64_t batches)
{
	series->first_time = MIN(series->first_time, first_time);
	series->last_time = MAX(series->last_time, last_time);
	series->batches += batches;
	return trace_map_add(&series->map, traces) == 0;
}

static bool add_group(struct tally *tally, const struct delivery *delivery,
		      struct trace_group *group, size_t *grown)
{
	struct series_key key = { delivery->time / STORE_WINDOW_S, group->key, *delivery->labels };
	struct tally_series *series = find(tally, &key);
	size_t before;
	bool is_whole;

	if (!series) {
		series = malloc(sizeof(*series));
		if (!series)
			return false;
		*series = (struct tally_series){ .key = key, .first_time = INT64_MAX };
		if (!insert(tally, series))
			return false;
		*grown += sizeof(*series);
	}
	before = trace_map_bytes(&series->map);
	is_whole = series_add(series, &group->traces, delivery->time, delivery->time, 1);
	*grown += trace_map_bytes(&series->map) - before;
	return is_whole;
}

size_t tally_add(struct tally *tally, const struct delivery *delivery)
{
	size_t grown = 0;

	vec_foreach (group, delivery->set)
		if ((*group)->traces.count && !add_group(tally, delivery, *group, &grown))
			tally->is_spoiled = true;
	return grown;
}

static bool absorb_series(struct tally *sum, struct tally_series *part)
{
	struct tally_series *series = find(sum, &part->key);
	bool is_whole;

	if (!series)
		return insert(sum, part);
	is_whole = series_add(series, &part->map.traces, part->first_time, part->last_time,
			      part->batches);
	series_free(part);
	return is_whole;
}

void tally_absorb(struct tally *sum, struct tally *part)
{
	STAILQ_CONCAT(&sum->tickets, &part->tickets);
	sum->is_spoiled |= part->is_spoiled;
	part->is_spoiled = false;
	if (!sum->series) {
		sum->series = part->series;
		part->series = NULL;
	}
	for (struct tally_series *series = take_series(part), *next; series; series = next) {
		next = series->hh.next;
		if (!absorb_series(sum, series))
			sum->is_spoiled = true;
	}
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
	int ret = tally->is_spoiled ? -ENOMEM : 0;

	for (struct tally_series *at = tally->series; ret == 0 && at; at = at->hh.next) {
		ret = trace_map_sort(&at->map);
		if (ret == 0)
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
