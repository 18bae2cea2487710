#include "daemon/query/inventory.h"

#include "daemon/files/rank.h"

/* Makes `items` anew from the two lists. */
static int join(struct inventory *inventory, bool lists_all, struct diag *diag)
{
	size_t next = 0;

	inventory->items.count = 0;
	vec_foreach (stored, &inventory->stored) {
		struct inventory_item item = {
			.stored = stored,
			.parts = rank_all_parts(stored),
			.series = store_series_of(&inventory->series, &stored->id, &next),
		};

		vec_foreach (series, &item.series)
			store_series_add_to(&item.totals, series);
		if ((lists_all || item.series.count) && vec_push(&inventory->items, item) < 0)
			return diag_nomem(diag);
	}
	return 0;
}

int inventory_list(struct inventory *inventory, struct store *store,
		   const struct selection *selection, const struct id *id, struct diag *diag)
{
	struct store_selection wanted = selection_for_store(selection, id);
	int ret = store_list_binaries(store, STORE_MATCH_ID, id->text, &inventory->stored, diag);

	if (ret < 0)
		return ret;
	if (!inventory->stored.count)
		return diag_fail(diag, -ENOENT, "no binary with id %s is known", id->text);
	ret = rank_review(store, inventory->stored.items, false, diag);
	if (ret < 0)
		return ret;
	ret = store_list_series(store, &wanted, &inventory->series, diag);
	return ret < 0 ? ret : join(inventory, true, diag);
}

int inventory_list_after(struct inventory *inventory, struct store *store,
			 const struct selection *selection, struct id *after, struct diag *diag)
{
	struct store_binary_list page = { 0 };
	struct store_series_list series = { 0 };
	struct store_selection wanted;
	int ret = store_page_binaries(store, after, &page, diag);

	if (ret < 0 || !page.count)
		return ret;
	*after = page.items[page.count - 1].id;
	wanted = selection_for_store(selection, &page.items[0].id);
	wanted.last_binary = after;
	ret = store_list_series(store, &wanted, &series, diag);
	if (ret < 0)
		goto out;
	if (vec_reserve(&inventory->stored, page.count) < 0 ||
	    vec_reserve(&inventory->series, series.count) < 0) {
		ret = diag_nomem(diag);
		goto out;
	}
	vec_foreach (binary, &page)
		inventory->stored.items[inventory->stored.count++] = *binary;
	vec_foreach (one, &series)
		inventory->series.items[inventory->series.count++] = *one;
	series.count = 0;
	ret = join(inventory, selection_is_everything(selection), diag);
out:
	vec_free(&page);
	store_series_list_free(&series);
	return ret < 0 ? ret : 1;
}

static struct page_totals totals_of(const struct store_totals *totals)
{
	return (struct page_totals){ totals->since, totals->until, totals->last_time,
				     totals->batches, totals->count };
}

static int copy_timeline(const struct store_timeline *windows, struct page_timeline *out)
{
	vec_foreach (window, windows)
		if (vec_push(out, totals_of(window)) < 0)
			return -ENOMEM;
	return 0;
}

static int describe(struct page_binary *binary, const struct inventory_item *item,
		    const struct store_timeline *windows)
{
	*binary = (struct page_binary){ .id = &item->stored->id,
					.name = item->stored->name,
					.parts = item->parts,
					.totals = totals_of(&item->totals) };
	vec_foreach (series, &item->series) {
		struct page_series shown = { series->labels, &series->key,
					     totals_of(&series->totals) };

		if (vec_push(&binary->series, shown) < 0)
			return -ENOMEM;
	}
	return copy_timeline(windows, &binary->timeline);
}

static int compare_latest_first(const void *left, const void *right)
{
	const struct inventory_item *a = left, *b = right;
	int order = COMPARE(b->totals.last_time, a->totals.last_time);

	return order ? order : id_compare(&a->stored->id, &b->stored->id);
}

DEFINE_RISING_ORDER(compare_places, struct inventory_item, stored)

/* Drops from the two lists all but the @limit latest items. */
static int keep_latest(struct inventory *inventory, size_t limit, struct diag *diag)
{
	struct store_series_list *all = &inventory->series;
	size_t kept = 0, next = 0;

	vec_sort(&inventory->items, compare_latest_first);
	inventory->items.count = MIN(inventory->items.count, limit);
	vec_sort(&inventory->items, compare_places);
	inventory->stored.count = 0;
	vec_foreach (item, &inventory->items)
		inventory->stored.items[inventory->stored.count++] = *item->stored;
	vec_foreach (series, all) {
		const struct store_binary *stored = inventory->stored.items;

		while (next < inventory->stored.count &&
		       id_compare(&stored[next].id, &series->key.binary) < 0)
			next++;
		if (next < inventory->stored.count &&
		    id_equal(&stored[next].id, &series->key.binary))
			all->items[kept++] = *series;
		else
			free(series->labels);
	}
	all->count = kept;
	return join(inventory, true, diag);
}

static int list_latest(struct inventory *inventory, struct store *store,
		       const struct selection *selection, size_t limit, struct diag *diag)
{
	for (struct id after = { 0 };;) {
		size_t before = inventory->items.count;
		int ret = inventory_list_after(inventory, store, selection, &after, diag);

		if (ret <= 0)
			return ret;
		inventory->total_count += inventory->items.count - before;
		ret = keep_latest(inventory, limit, diag);
		if (ret < 0)
			return ret;
	}
}

/* @timelines has one for each stored binary, and then one for all. */
static int describe_all(struct inventory *inventory, const struct store_timeline *timelines)
{
	vec_sort(&inventory->items, compare_latest_first);
	if (vec_reserve(&inventory->binaries, inventory->items.count) < 0)
		return -ENOMEM;
	vec_foreach (item, &inventory->items)
		if (describe(&inventory->binaries.items[inventory->binaries.count++], item,
			     &timelines[item->stored - inventory->stored.items]) < 0)
			return -ENOMEM;
	return copy_timeline(&timelines[inventory->stored.count], &inventory->timeline);
}

int inventory_read(struct inventory *inventory, struct store *store,
		   const struct selection *selection, const struct id *id, size_t limit,
		   struct diag *diag)
{
	struct store_selection wanted = selection_for_store(selection, id);
	int ret = id ? inventory_list(inventory, store, selection, id, diag)
		     : list_latest(inventory, store, selection, limit, diag);
	size_t count = inventory->stored.count;
	struct store_timeline *timelines = calloc(count + 1, sizeof(*timelines));
	struct id *ids = calloc(count + 1, sizeof(*ids));

	if (ret < 0)
		goto out;
	if (!timelines || !ids) {
		ret = diag_nomem(diag);
		goto out;
	}
	inventory->total_count = MAX(inventory->total_count, count);
	for (size_t i = 0; i < count; i++)
		ids[i] = inventory->stored.items[i].id;
	ret = store_list_windows_of(store, &wanted, ids, count, timelines, diag);
	if (ret == 0 && describe_all(inventory, timelines) < 0)
		ret = diag_nomem(diag);
out:
	for (size_t i = 0; timelines && i <= count; i++)
		vec_free(&timelines[i]);
	free(timelines);
	free(ids);
	return ret;
}

void inventory_free(struct inventory *inventory)
{
	vec_foreach (binary, &inventory->binaries) {
		vec_free(&binary->series);
		vec_free(&binary->timeline);
	}
	vec_free(&inventory->binaries);
	vec_free(&inventory->timeline);
	vec_free(&inventory->items);
	vec_free(&inventory->stored);
	store_series_list_free(&inventory->series);
}
