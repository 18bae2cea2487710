#include "store/overlap.h"

#include "base/when.h"
#include "store/window.h"

struct item {
	const struct segment_row *row;
	int64_t epoch; /* as far as that can be relied on */
	bool is_source;
};

VEC_STRUCT(items, struct item);

/* A way to gather items into sets. */
struct grouping {
	int64_t width_s;
	bool by_labels, by_tag;
};

static const struct grouping groupings[] = {
	{ DAY_S, false, false }, { DAY_S, true, false },	  { HOUR_S, false, false },
	{ HOUR_S, true, false }, { STORE_WINDOW_S, true, false }, { DAY_S, false, true },
};

static const struct grouping whole_days = { .width_s = DAY_S };

static int compare_items(const void *left, const void *right, void *context)
{
	const struct item *first = left, *second = right;
	const struct segment_row *a = first->row, *b = second->row;
	const struct grouping *grouping = context;
	int order = COMPARE(first->epoch, second->epoch);

	order = order ? order
		      : COMPARE(a->totals.since / grouping->width_s,
				b->totals.since / grouping->width_s);
	order = order ? order : memcmp(&a->series->key, &b->series->key, sizeof(a->series->key));
	if (!order && grouping->by_labels)
		order = strcmp(a->series->labels, b->series->labels);
	return !order && grouping->by_tag ? COMPARE(a->tag, b->tag) : order;
}

static void sort_items(struct items *items, struct grouping grouping)
{
	if (items->count > 1)
		qsort_r(items->items, items->count, sizeof(struct item), compare_items, &grouping);
}

static size_t set_end(const struct items *items, size_t first, struct grouping grouping)
{
	size_t end = first + 1;

	while (end < items->count &&
	       !compare_items(&items->items[first], &items->items[end], &grouping))
		end++;
	return end;
}

static void strike_off_equal(struct items *items, struct grouping grouping)
{
	size_t kept = 0;

	sort_items(items, grouping);
	for (size_t first = 0, end; first < items->count; first = end) {
		uint64_t difference = 0;

		end = set_end(items, first, grouping);
		for (const struct item *item = &items->items[first]; item < &items->items[end];
		     item++)
			difference += item->is_source ? item->row->tag : -item->row->tag;
		for (size_t i = first; difference && i < end; i++)
			items->items[kept++] = items->items[i];
	}
	items->count = kept;
}

static bool labels_conflict(const char *left, const char *right)
{
	struct labels a = labels_from_stored(left), b = labels_from_stored(right);
	struct label ours, theirs;

	for (size_t i = 0; labels_next(&a, &i, &ours);)
		for (size_t j = 0; labels_next(&b, &j, &theirs);)
			if (strcmp(ours.key, theirs.key) == 0 &&
			    strcmp(ours.value, theirs.value) != 0)
				return true;
	return false;
}

static bool may_lack_labels(const struct segment_row *row)
{
	return row->totals.until - row->totals.since >= HOUR_S;
}

static bool may_share_a_batch(const struct segment_row *a, const struct segment_row *b)
{
	if (a->totals.first_time > b->totals.last_time ||
	    b->totals.first_time > a->totals.last_time)
		return false;
	if (may_lack_labels(a) || may_lack_labels(b))
		return !labels_conflict(a->series->labels, b->series->labels);
	return strcmp(a->series->labels, b->series->labels) == 0;
}

static int refuse(const struct segment_row *row, struct diag *diag)
{
	struct window day = window_around(row->totals.since, DAY_S);

	return diag_fail(
		diag, -EEXIST,
		"binary %s: the database may hold a part of its traces since %s until %s, which "
		"would count twice; forget that day in one of the two stores, and run this again",
		row->series->key.binary.text, when_format(day.since).text,
		when_format(day.until).text);
}

static int check_apart(struct items *items, struct diag *diag)
{
	sort_items(items, whole_days);
	for (size_t first = 0, end; first < items->count; first = end) {
		end = set_end(items, first, whole_days);
		for (const struct item *a = &items->items[first]; a < &items->items[end]; a++)
			for (size_t i = first; !a->is_source && i < end; i++)
				if (items->items[i].is_source &&
				    may_share_a_batch(a->row, items->items[i].row))
					return refuse(a->row, diag);
	}
	return 0;
}

static int add_items(struct items *items, const struct segment_rows *rows, bool is_source)
{
	vec_foreach (row, rows)
		if (row->tier == TIER_WINDOW &&
		    vec_push(items, (struct item){ row, row->epoch, is_source }) < 0)
			return -ENOMEM;
	return 0;
}

/* A segment of unknown origin may share batches with any of format 1. */
static void pool_old_epochs(struct items *items)
{
	bool has_unknown = false;

	vec_foreach (item, items)
		has_unknown |= item->epoch == EPOCH_UNKNOWN;
	vec_foreach (item, items)
		if (has_unknown && item->epoch < 0)
			item->epoch = EPOCH_UNKNOWN;
}

int overlap_find_missing(const struct segment_rows *source, const struct segment_rows *target,
			 struct segment_rows *missing, struct diag *diag)
{
	struct items items = { 0 };
	int ret;

	if (add_items(&items, source, true) < 0 || add_items(&items, target, false) < 0 ||
	    vec_reserve(missing, source->count) < 0) {
		ret = diag_nomem(diag);
		goto out;
	}
	pool_old_epochs(&items);
	for (size_t i = 0; target->count && i < ARRAY_SIZE(groupings); i++)
		strike_off_equal(&items, groupings[i]);
	ret = target->count ? check_apart(&items, diag) : 0;
	if (ret < 0)
		goto out;
	vec_foreach (item, &items)
		if (item->is_source)
			missing->items[missing->count++] = *item->row;
out:
	vec_free(&items);
	return ret;
}
