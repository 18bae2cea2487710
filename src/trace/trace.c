#include "trace/trace.h"

#include "base/sort.h"

enum {
	KEY_FIELDS = 3,
	/* How far ahead a pass in sorted order fetches the traces that it will need. */
	PREFETCH_AHEAD = 24,
	/* Most branches have one or two traces. Up to this many are left for gather() to order. */
	FEW_TRACES = 16,
};

static uint64_t key_field(const struct trace *trace, int field)
{
	return field == 0 ? trace->branch : field == 1 ? trace->from : trace->to;
}

/* Sorts the few magic addresses apart: among the others they would double the radix passes. */
static int sort_addresses(struct sort_pair *pairs, size_t count)
{
	size_t plain = count;
	int ret;

	for (size_t i = count; i-- > 0;) {
		struct sort_pair pair = pairs[i];

		if (pair.key >= TRACE_EXTERNAL_RETURN) {
			pairs[i] = pairs[--plain];
			pairs[plain] = pair;
		}
	}
	ret = sort_pairs(pairs, plain);
	return ret < 0 ? ret : sort_pairs(pairs + plain, count - plain);
}

/* Orders @pairs, whose values index @traces and whose keys hold @field, by that. Where more than
 * a few are equal in it, it orders those by the later fields too. */
static int sort_by_field(const struct trace *traces, struct sort_pair *pairs, size_t count,
			 int field)
{
	int ret = sort_addresses(pairs, count);

	if (ret < 0 || field + 1 == KEY_FIELDS)
		return ret;
	for (size_t start = 0, end; start + FEW_TRACES < count; start = end) {
		uint64_t key = pairs[start].key;

		end = start + 1;
		if (pairs[start + FEW_TRACES].key != key)
			continue;
		for (end = start; end < count && pairs[end].key == key; end++)
			pairs[end].key = key_field(&traces[pairs[end].value], field + 1);
		ret = sort_by_field(traces, pairs + start, end - start, field + 1);
		if (ret < 0)
			return ret;
	}
	return 0;
}

bool trace_list_is_normal(const struct trace_list *list)
{
	for (size_t i = 1; i < list->count; i++)
		if (!trace_is_before(&list->items[i - 1], &list->items[i]))
			return false;
	return true;
}

/* Puts a trace that belongs among the last few of a normal list in its place. */
static void insert(struct trace_list *list, const struct trace *trace)
{
	struct trace *end = list->items + list->count, *at = end;

	while (at > list->items && trace_is_before(trace, at - 1))
		at--;
	if (at > list->items && trace_same_key(at - 1, trace)) {
		trace_add(at - 1, trace);
		return;
	}
	memmove(at + 1, at, (size_t)(end - at) * sizeof(*at));
	*at = *trace;
	list->count++;
}

/* Copies the traces in the order of @pairs, and finishes that order on the way. */
static void gather(const struct trace *traces, const struct sort_pair *pairs, size_t count,
		   struct trace_list *out)
{
	for (size_t i = 0; i < count; i++) {
		const struct trace *trace = &traces[pairs[i].value];

		if (i + PREFETCH_AHEAD < count) {
			const struct trace *later = &traces[pairs[i + PREFETCH_AHEAD].value];

			/* It may lie in two cache lines. */
			__builtin_prefetch(later);
			__builtin_prefetch((const char *)(later + 1) - 1);
		}
		if (!out->count || trace_is_before(&out->items[out->count - 1], trace))
			out->items[out->count++] = *trace;
		else
			insert(out, trace);
	}
}

int trace_list_normalize(struct trace_list *list)
{
	struct trace_list sorted = { 0 };
	struct sort_pair *pairs;
	int ret;

	if (list->count < 2 || trace_list_is_normal(list))
		return 0;
	pairs = reallocarray(NULL, list->count, sizeof(*pairs));
	if (!pairs)
		return -ENOMEM;
	for (size_t i = 0; i < list->count; i++)
		pairs[i] = (struct sort_pair){ .key = list->items[i].branch, .value = i };
	ret = sort_by_field(list->items, pairs, list->count, 0);
	if (ret < 0)
		goto out;
	ret = vec_reserve(&sorted, list->count);
	if (ret < 0)
		goto out;
	gather(list->items, pairs, list->count, &sorted);
	free(list->items);
	*list = sorted;
out:
	free(pairs);
	return ret;
}

int trace_list_merge(struct trace_list *sum, const struct trace_list *part)
{
	size_t left = sum->count, right = part->count, total = left + right, out = total;

	if (!right)
		return 0;
	if (vec_reserve(sum, right) < 0)
		return -ENOMEM;
	/* From the back, in place. Each key that both have leaves one slot unused in between. */
	while (right) {
		const struct trace *next = &part->items[right - 1];
		int order = left ? trace_compare(&sum->items[left - 1], next) : -1;

		sum->items[--out] = order < 0 ? *next : sum->items[--left];
		if (order == 0)
			trace_add(&sum->items[out], next);
		right -= order <= 0;
	}
	if (out > left)
		memmove(sum->items + left, sum->items + out, (total - out) * sizeof(*sum->items));
	sum->count = left + total - out;
	return 0;
}

uint64_t trace_list_total(const struct trace_list *list)
{
	uint64_t total = 0;

	vec_foreach (trace, list)
		total = count_add(total, trace->count);
	return total;
}

const char *trace_kind_name(enum trace_kind kind)
{
	static const char *const names[] = {
		[TRACE_BRANCHES] = "branches",
		[TRACE_SAMPLES] = "samples",
		[TRACE_MEMORY] = "memory",
		[TRACE_OUTCOMES] = "outcomes",
	};

	return names[kind];
}
