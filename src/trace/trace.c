#include "trace/trace.h"

#include "base/sort.h"

enum {
	KEY_FIELDS = 3,
	/* How far ahead a pass in sorted order fetches the traces that it will need. */
	PREFETCH_AHEAD = 16,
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

/* Orders @pairs, whose values index @traces and whose keys hold @field, by that and the later
 * fields. Most branches have one or two traces, so the later fields are seldom sorted. */
static int sort_by_field(const struct trace *traces, struct sort_pair *pairs, size_t count,
			 int field)
{
	int ret = sort_addresses(pairs, count);

	if (field + 1 == KEY_FIELDS)
		return ret;
	for (size_t start = 0, end; ret == 0 && start < count; start = end) {
		if (start + PREFETCH_AHEAD < count)
			__builtin_prefetch(&traces[pairs[start + PREFETCH_AHEAD].value]);
		for (end = start + 1; end < count && pairs[end].key == pairs[start].key;)
			end++;
		if (end - start == 1)
			continue;
		for (size_t i = start; i < end; i++)
			pairs[i].key = key_field(&traces[pairs[i].value], field + 1);
		ret = sort_by_field(traces, pairs + start, end - start, field + 1);
	}
	return ret;
}

static bool is_normal(const struct trace_list *list)
{
	for (size_t i = 1; i < list->count; i++)
		if (trace_compare(&list->items[i - 1], &list->items[i]) >= 0)
			return false;
	return true;
}

/* Copies the traces in the order of @pairs, summing equal keys, and returns how many remain. */
static size_t gather(const struct trace *traces, const struct sort_pair *pairs, size_t count,
		     struct trace *out)
{
	struct trace *last = out;

	*last = traces[pairs[0].value];
	for (size_t i = 1; i < count; i++) {
		const struct trace *trace = &traces[pairs[i].value];

		if (i + PREFETCH_AHEAD < count)
			__builtin_prefetch(&traces[pairs[i + PREFETCH_AHEAD].value]);
		if (trace_same_key(last, trace))
			trace_add(last, trace);
		else
			*++last = *trace;
	}
	return (size_t)(last - out) + 1;
}

int trace_list_normalize(struct trace_list *list)
{
	struct trace_list sorted = { 0 };
	struct sort_pair *pairs;
	int ret;

	if (list->count < 2 || is_normal(list))
		return 0;
	pairs = reallocarray(NULL, list->count, sizeof(*pairs));
	if (!pairs)
		return -ENOMEM;
	for (size_t i = 0; i < list->count; i++)
		pairs[i] = (struct sort_pair){ .key = list->items[i].branch, .value = i };
	ret = sort_by_field(list->items, pairs, list->count, 0);
	if (ret == 0)
		ret = vec_reserve(&sorted, list->count);
	if (ret == 0) {
		sorted.count = gather(list->items, pairs, list->count, sorted.items);
		free(list->items);
		*list = sorted;
	}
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
