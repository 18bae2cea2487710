#include "views/heatmap.h"

#include "base/sort.h"

/* BOLT's limits: a longer run is a fault, and what lies higher is the kernel or a library. */
#define MAX_RUN_BYTES ((uint64_t)64 << 10)
#define USUAL_END_OF_CODE ((uint64_t)4 << 30)

/* A cache line each, that is a gigabyte of code that ran. */
#define MAX_BUCKETS ((size_t)16 << 20)

#define RECENT_STEPS (1 << 16)

const double heatmap_shares[HEATMAP_SHARES] = { 50, 90, 99, 99.9, 100 };

static const struct working_set units[] = {
	{ .name = "64 B lines", .unit_bytes = 64 },
	{ .name = "4 KiB pages", .unit_bytes = 4 << 10 },
	{ .name = "2 MiB pages", .unit_bytes = 2 << 20 },
};

DEFINE_RISING_ORDER(compare_sections, struct heatmap_section, begin)

static int add_section(struct heatmap *map, const char *name, uint64_t begin, uint64_t end)
{
	uint64_t bytes = map->buckets.bucket_bytes;
	uint64_t spanned = (end - 1) / bytes + 1 - begin / bytes;
	struct heatmap_section section = { name, begin, end, .buckets_spanned = (double)spanned };

	return end > begin ? vec_push(&map->sections, section) : 0;
}

static int list_sections(struct heatmap *map)
{
	if (!map->binary)
		return 0;
	vec_foreach (section, &map->binary->image->sections)
		if (section_is_code(section) && add_section(map, section->name, section->address,
							    section->address + section->size) < 0)
			return -ENOMEM;
	vec_sort(&map->sections, compare_sections);
	return 0;
}

/* A run is a step up at its first bucket and a step down after its last. A step's key is the
 * bucket's number, and its value is signed. */
struct steps {
	struct sort_pair *items;
	size_t count;
	/* Where a recent step of each key is. Traces that follow each other mostly lie close
	 * together, so this leaves few steps to sort. */
	uint32_t *recent;
};

static void add_step(struct steps *steps, uint64_t bucket, int64_t height)
{
	uint32_t *recent = &steps->recent[bucket % RECENT_STEPS];
	struct sort_pair *step = &steps->items[*recent];
	int64_t sum;

	if (steps->count && step->key == bucket &&
	    !__builtin_add_overflow((int64_t)step->value, height, &sum)) {
		step->value = (uint64_t)sum;
		return;
	}
	*recent = (uint32_t)steps->count;
	steps->items[steps->count++] = (struct sort_pair){ bucket, (uint64_t)height };
}

/* The map has room for its runs. */
static void list_steps(struct heatmap *map, const struct trace_list *traces, struct steps *steps)
{
	int shift = __builtin_ctzll(map->buckets.bucket_bytes);
	uint64_t highest = USUAL_END_OF_CODE;

	vec_foreach (section, &map->sections)
		highest = MAX(highest, section->end);
	vec_foreach (trace, traces) {
		uint64_t from = trace->from, to = map->kind == TRACE_SAMPLES ? from : trace->to;

		if (from == TRACE_UNKNOWN || from > highest || to == TRACE_NONE || to < from ||
		    to - from > MAX_RUN_BYTES)
			continue;
		add_step(steps, from >> shift, (int64_t)trace->count);
		add_step(steps, (to >> shift) + 1, -(int64_t)trace->count);
		if (map->binary && trace->count)
			map->runs.items[map->runs.count++] =
				(struct heatmap_run){ from, to, trace->count };
	}
}

/* The count of a bucket is the sum of all steps up to it. */
static int sum_steps(struct heatmap *map, const struct sort_pair *steps, size_t count,
		     struct diag *diag)
{
	struct heatmap_buckets *buckets = &map->buckets;
	__int128 height = 0;

	for (size_t i = 0; i + 1 < count; i++) {
		uint64_t first = steps[i].key, end = steps[i + 1].key;

		height += (int64_t)steps[i].value;
		if (height <= 0 || first == end)
			continue;
		if (buckets->count + (end - first) > MAX_BUCKETS)
			return diag_fail(diag, -ERANGE,
					 "over %zu buckets ran; give a larger --block-size",
					 MAX_BUCKETS);
		if (vec_reserve(buckets, end - first) < 0)
			return diag_nomem(diag);
		for (; first < end; first++) {
			uint64_t address = first * buckets->bucket_bytes;

			buckets->items[buckets->count++] =
				(struct heatmap_bucket){ address,
							 (uint64_t)MIN(height, COUNT_MAX) };
		}
	}
	return 0;
}

static int fill_buckets(struct heatmap *map, const struct trace_list *traces, struct diag *diag)
{
	struct steps steps = {
		.items = reallocarray(NULL, traces->count, 2 * sizeof(*steps.items)),
		.recent = calloc(RECENT_STEPS, sizeof(*steps.recent)),
	};
	int ret = -ENOMEM;

	if (steps.items && steps.recent &&
	    vec_reserve(&map->runs, map->binary ? traces->count : 0) == 0) {
		list_steps(map, traces, &steps);
		ret = sort_pairs(steps.items, steps.count);
	}
	ret = ret < 0 ? diag_nomem(diag) : sum_steps(map, steps.items, steps.count, diag);
	free(steps.recent);
	free(steps.items);
	return ret;
}

static void credit(struct heatmap_section *section, const struct heatmap_bucket *bucket)
{
	section->count += (double)bucket->count;
	section->buckets_run++;
}

/* A bucket goes to the first section that it overlaps or, as BOLT has it, that it touches. */
static void credit_sections(struct heatmap *map, size_t real_count)
{
	struct heatmap_section *sections = map->sections.items;
	size_t at = 0;

	vec_foreach (bucket, &map->buckets) {
		map->total += (double)bucket->count;
		while (at < real_count && bucket->address >= sections[at].end)
			at++;
		if (at == real_count ||
		    bucket->address + map->buckets.bucket_bytes < sections[at].begin) {
			map->unmapped += (double)bucket->count;
			continue;
		}
		credit(&sections[at], bucket);
		if (map->sections.count > real_count &&
		    bucket->address >= sections[real_count].begin &&
		    bucket->address < sections[real_count].end)
			credit(&sections[real_count], bucket);
	}
}

/* Takes the hottest units until they hold each share. */
static int add_working_set(struct heatmap *map, struct working_set set)
{
	struct heatmap_buckets buckets = { 0 };
	struct sort_pair *counts = NULL;
	size_t taken = 0;
	double reached = 0;
	int ret = -ENOMEM;

	if (heatmap_coarsen(&map->buckets, set.unit_bytes, &buckets) < 0)
		goto out;
	counts = heatmap_sort_counts(&buckets);
	if (!counts)
		goto out;
	for (size_t i = 0; i < HEATMAP_SHARES; i++) {
		while (taken < buckets.count &&
		       (i == HEATMAP_SHARES - 1 ||
			percent_of(reached, map->total) < heatmap_shares[i]))
			reached += (double)counts[buckets.count - ++taken].key;
		set.units[i] = taken;
	}
	ret = vec_push(&map->sets, set);
out:
	vec_free(&buckets);
	free(counts);
	return ret;
}

static int summarize(struct heatmap *map)
{
	size_t real_count = map->sections.count;
	const struct binary *binary = map->binary;

	if (binary && add_section(map, "[hot text]", binary->hot_start, binary->hot_end) < 0)
		return -ENOMEM;
	credit_sections(map, real_count);
	for (size_t i = 0; i < ARRAY_SIZE(units); i++)
		if (units[i].unit_bytes >= map->buckets.bucket_bytes &&
		    add_working_set(map, units[i]) < 0)
			return -ENOMEM;
	return 0;
}

/* Plain samples alone are shown as they are. Beside branches they become runs too. */
static int fill_from_source(struct heatmap *map, struct weights *weights,
			    const struct export_source *source, struct diag *diag)
{
	enum trace_kind kind = weights->takes[TRACE_BRANCHES] ? TRACE_BRANCHES : TRACE_SAMPLES;
	struct weighted_traces sum = { 0 }, inferred = { 0 };
	int ret = weights_sum(weights, source, kind, SUM_FINEST, &sum);

	if (ret == 0 && kind == TRACE_BRANCHES && weights->infers)
		ret = weights_infer(weights, source, &inferred);
	map->kind = kind;
	map->is_scaled = sum.is_scaled;
	map->is_inferred = inferred.traces.count;
	if (ret < 0 || weights_mix(&sum, &inferred) < 0)
		ret = diag_nomem(diag);
	else
		ret = fill_buckets(map, &sum.traces, diag);
	weighted_traces_free(&inferred);
	weighted_traces_free(&sum);
	return ret;
}

int heatmap_make(struct heatmap *map, const struct export_request *request, uint64_t block_bytes,
		 struct diag *diag)
{
	struct weights weights;
	int ret = view_weigh(request, &weights, diag);

	if (ret < 0)
		return ret;
	map->binary = request->sources->binary;
	map->is_size_chosen = block_bytes;
	map->buckets.bucket_bytes = block_bytes ? block_bytes : units->unit_bytes;
	if (list_sections(map) < 0)
		return diag_nomem(diag);
	ret = fill_from_source(map, &weights, request->sources, diag);
	if (ret < 0)
		return ret;
	if (!map->buckets.count)
		return diag_fail(diag, -ENODATA,
				 "the heat map would be empty: it is made from runs or plain "
				 "samples, and there are none; send T or F records as well as B");
	return summarize(map) < 0 ? diag_nomem(diag) : 0;
}

void heatmap_free(struct heatmap *map)
{
	vec_free(&map->buckets);
	vec_free(&map->sections);
	vec_free(&map->sets);
	vec_free(&map->runs);
}

const char *heatmap_unit(const struct heatmap *map)
{
	if (map->kind == TRACE_SAMPLES)
		return "samples";
	return map->is_inferred ? "executions, some inferred from samples" : "executions";
}

int heatmap_coarsen(const struct heatmap_buckets *fine, uint64_t bucket_bytes,
		    struct heatmap_buckets *coarse)
{
	coarse->bucket_bytes = bucket_bytes;
	for (size_t i = 0; i < fine->count;) {
		struct heatmap_bucket sum = { .address = fine->items[i].address & -bucket_bytes };

		for (; i < fine->count && fine->items[i].address - sum.address < bucket_bytes; i++)
			sum.count = count_add(sum.count, fine->items[i].count);
		if (vec_push(coarse, sum) < 0)
			return -ENOMEM;
	}
	return 0;
}

struct sort_pair *heatmap_sort_counts(const struct heatmap_buckets *buckets)
{
	struct sort_pair *counts = calloc(buckets->count + 1, sizeof(*counts));

	for (size_t i = 0; counts && i < buckets->count; i++)
		counts[i].key = buckets->items[i].count;
	if (counts && sort_pairs(counts, buckets->count) == 0)
		return counts;
	free(counts);
	return NULL;
}
