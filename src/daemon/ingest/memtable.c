#include "daemon/ingest/memtable.h"

#include "base/hash.h"
#include "trace/map.h"

struct series_key {
	int64_t window;
	struct trace_key traces;
	struct labels labels;
};

/* Leaves out the padding at its end. */
#define KEY_BYTES (offsetof(struct series_key, labels) + sizeof(struct labels))

struct memtable_series {
	UT_hash_handle hh;
	struct series_key key;
	struct trace_map map;
	int64_t first_time, last_time;
	uint64_t batches;
	struct cpu_time cpu;
};

static void series_free(struct memtable_series *series)
{
	trace_map_free(&series->map);
	free(series);
}

static struct memtable_series *find(struct memtable *memtable, const struct series_key *key)
{
	struct memtable_series *series;

	HASH_FIND(hh, memtable->series, key, KEY_BYTES, series);
	return series;
}

/* Frees @series on failure. */
static int insert(struct memtable *memtable, struct memtable_series *series)
{
	HASH_ADD(hh, memtable->series, key, KEY_BYTES, series);
	if (hash_holds(series))
		return 0;
	series_free(series);
	return -ENOMEM;
}

static int series_add(struct memtable_series *series, struct trace_list *traces, int64_t first_time,
		      int64_t last_time, uint64_t batches)
{
	series->first_time = MIN(series->first_time, first_time);
	series->last_time = MAX(series->last_time, last_time);
	series->batches += batches;
	return trace_map_add(&series->map, traces);
}

static int add_group(struct memtable *memtable, const struct memtable_input *input,
		     struct trace_group *group, size_t *grown)
{
	struct series_key key = { input->time / STORE_WINDOW_S, group->key, *input->labels };
	struct memtable_series *series = find(memtable, &key);
	size_t before;
	int ret;

	if (!series) {
		series = malloc(sizeof(*series));
		if (!series)
			return -ENOMEM;
		*series = (struct memtable_series){ .key = key, .first_time = INT64_MAX };
		if (insert(memtable, series) < 0)
			return -ENOMEM;
		*grown += sizeof(*series);
	}
	cpu_time_add(&series->cpu, &group->cpu);
	before = trace_map_bytes(&series->map);
	ret = series_add(series, &group->traces, input->time, input->time, 1);
	*grown += trace_map_bytes(&series->map) - before;
	return ret;
}

size_t memtable_add(struct memtable *memtable, const struct memtable_input *input)
{
	size_t grown = 0;

	vec_foreach (group, input->set)
		if ((*group)->traces.count && add_group(memtable, input, *group, &grown) < 0)
			memtable->is_incomplete = true;
	return grown;
}

static int absorb_series(struct memtable *sum, struct memtable_series *part)
{
	struct memtable_series *series = find(sum, &part->key);
	int ret;

	if (!series)
		return insert(sum, part);
	cpu_time_add(&series->cpu, &part->cpu);
	ret = series_add(series, &part->map.traces, part->first_time, part->last_time,
			 part->batches);
	series_free(part);
	return ret;
}

void memtable_absorb(struct memtable *sum, struct memtable *part)
{
	struct memtable_series *series = part->series;

	sum->is_incomplete |= part->is_incomplete;
	HASH_CLEAR(hh, part->series);
	for (struct memtable_series *next; series; series = next) {
		next = series->hh.next;
		if (absorb_series(sum, series) < 0)
			sum->is_incomplete = true;
	}
}

VEC_STRUCT(segment_list, struct store_segment);

static int list_segments(struct memtable *memtable, struct segment_list *out)
{
	if (memtable->is_incomplete)
		return -ENOMEM;
	for (struct memtable_series *series = memtable->series; series; series = series->hh.next) {
		struct store_segment segment = {
			.key = &series->key.traces,
			.labels = series->key.labels.text,
			.first_time = series->first_time,
			.last_time = series->last_time,
			.batches = series->batches,
			.traces = &series->map.traces,
			.cpu = series->cpu,
		};

		if (trace_map_sort(&series->map) < 0 || vec_push(out, segment) < 0)
			return -ENOMEM;
	}
	return 0;
}

int memtable_commit(struct memtable *memtable, struct store_flush flush, struct store *store,
		    struct diag *diag)
{
	struct segment_list segments = { 0 };
	int ret;

	if (list_segments(memtable, &segments) < 0) {
		ret = diag_nomem(diag);
		goto out;
	}
	flush.segments = segments.items;
	flush.segment_count = segments.count;
	ret = store_commit(store, &flush, diag);
out:
	vec_free(&segments);
	return ret;
}

void memtable_free(struct memtable *memtable)
{
	hash_free(memtable->series, series_free);
}
