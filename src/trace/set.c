#include "trace/set.h"

#include <math.h>

/* Above the profile of a large program, which is then sorted only once. */
#define COMPACT_MIN_TRACES ((size_t)500000)

enum {
	RATE_OF_1_NS = 64
};

static bool same_key(const struct trace_key *a, const struct trace_key *b)
{
	return a->kind == b->kind && a->rate == b->rate && id_equal(&a->binary, &b->binary) &&
	       strcmp(a->event, b->event) == 0;
}

struct trace_group *trace_set_group(struct trace_set *set, const struct trace_key *key)
{
	struct trace_group *group;

	for (size_t i = 0; i < set->count; i++)
		if (same_key(&set->items[i]->key, key))
			return set->items[i];
	if (vec_reserve(set, 1) < 0)
		return NULL;
	group = calloc(1, sizeof(*group));
	if (!group)
		return NULL;
	group->key = *key;
	set->items[set->count++] = group;
	return group;
}

void trace_group_classify(struct trace_group *group)
{
	/* The number of branches in a sample varies, so their classes are wider. */
	double per_doubling = group->key.kind == TRACE_BRANCHES ? 2 : 4, doublings;

	group->key.rate = 0;
	if (!group->cpu.ns || !group->cpu.counts || group->key.kind == TRACE_MEMORY)
		return;
	doublings = log2((double)group->cpu.ns / (double)group->cpu.counts);
	group->key.rate =
		(uint8_t)MAX(1, MIN(RATE_OF_1_NS + floor(doublings * per_doubling), UINT8_MAX));
}

int trace_set_normalize(struct trace_set *set)
{
	for (size_t i = 0; i < set->count; i++)
		if (trace_list_normalize(&set->items[i]->traces) < 0)
			return -ENOMEM;
	return 0;
}

size_t trace_set_size(const struct trace_set *set)
{
	size_t size = 0;

	for (size_t i = 0; i < set->count; i++)
		size += set->items[i]->traces.count;
	return size;
}

int trace_set_compact(struct trace_set *set, size_t *size)
{
	int ret;

	if (trace_set_size(set) < MAX(2 * *size, COMPACT_MIN_TRACES))
		return 0;
	ret = trace_set_normalize(set);
	*size = trace_set_size(set);
	return ret;
}

static int absorb_group(struct trace_set *sum, struct trace_group *part)
{
	struct trace_group *group;
	struct trace_list smaller;

	trace_group_classify(part);
	group = trace_set_group(sum, &part->key);
	if (!group)
		return -ENOMEM;
	cpu_time_add(&group->cpu, &part->cpu);
	if (group->traces.count)
		return trace_list_merge(&group->traces, &part->traces);
	smaller = group->traces;
	group->traces = part->traces;
	part->traces = smaller;
	return 0;
}

int trace_set_absorb(struct trace_set *sum, struct trace_set *part)
{
	int ret = 0;

	for (size_t i = 0; ret == 0 && i < part->count; i++)
		if (part->items[i]->traces.count)
			ret = absorb_group(sum, part->items[i]);
	trace_set_free(part);
	return ret;
}

void trace_set_free(struct trace_set *set)
{
	for (size_t i = 0; i < set->count; i++) {
		vec_free(&set->items[i]->traces);
		free(set->items[i]);
	}
	vec_free(set);
}
