#include "daemon/query/inventory.h"

#include "daemon/files/accept.h"

int inventory_list(struct inventory *inventory, struct store *store,
		   const struct selection *selection, const struct id *id, struct diag *diag)
{
	struct store_selection wanted = selection_for_store(selection, id);
	bool lists_all = id || selection_is_everything(selection);
	size_t next = 0;
	int ret = store_list_binaries(store, id ? STORE_MATCH_ID : STORE_MATCH_ALL,
				      id ? id->text : NULL, &inventory->stored, diag);

	if (ret < 0)
		return ret;
	if (id && !inventory->stored.count)
		return diag_fail(diag, -ENOENT, "no binary with id %s is known", id->text);
	ret = store_list_series(store, &wanted, &inventory->series, diag);
	if (ret < 0)
		return ret;
	vec_foreach (stored, &inventory->stored) {
		struct inventory_item item = {
			.stored = stored,
			.parts = accepted_parts(stored),
			.series = store_series_of(&inventory->series, &stored->id, &next),
		};

		vec_foreach (series, &item.series)
			store_totals_add(&item.totals, &series->totals);
		if ((lists_all || item.series.count) && vec_push(&inventory->items, item) < 0)
			return diag_nomem(diag);
	}
	return 0;
}

static struct page_totals totals_of(const struct store_totals *totals)
{
	return (struct page_totals){ totals->since, totals->until, totals->last_time,
				     totals->batches, totals->count };
}

static int read_timeline(struct store *store, const struct selection *selection,
			 const struct id *id, struct page_timeline *out, struct diag *diag)
{
	struct store_selection wanted = selection_for_store(selection, id);
	struct store_timeline windows = { 0 };
	int ret = store_list_windows(store, &wanted, &windows, diag);

	vec_foreach (window, &windows)
		if (vec_push(out, totals_of(window)) < 0)
			ret = diag_nomem(diag);
	vec_free(&windows);
	return ret;
}

static int describe(struct page_binary *binary, const struct inventory_item *item,
		    struct store *store, const struct selection *selection, struct diag *diag)
{
	*binary = (struct page_binary){ .id = &item->stored->id,
					.name = item->stored->name,
					.parts = item->parts,
					.totals = totals_of(&item->totals) };
	vec_foreach (series, &item->series) {
		struct page_series shown = { series->labels, &series->key,
					     totals_of(&series->totals) };

		if (vec_push(&binary->series, shown) < 0)
			return diag_nomem(diag);
	}
	return item->series.count
		       ? read_timeline(store, selection, binary->id, &binary->timeline, diag)
		       : 0;
}

static int compare_latest_first(const void *left, const void *right)
{
	const struct inventory_item *a = left, *b = right;
	int order = COMPARE(b->totals.last_time, a->totals.last_time);

	return order ? order : id_compare(&a->stored->id, &b->stored->id);
}

int inventory_read(struct inventory *inventory, struct store *store,
		   const struct selection *selection, const struct id *id, size_t limit,
		   struct diag *diag)
{
	int ret = inventory_list(inventory, store, selection, id, diag);

	if (ret < 0)
		return ret;
	vec_sort(&inventory->items, compare_latest_first);
	inventory->total_count = inventory->items.count;
	limit = MIN(limit, inventory->items.count);
	if (vec_reserve(&inventory->binaries, limit) < 0)
		return diag_nomem(diag);
	for (size_t i = 0; i < limit; i++) {
		inventory->binaries.count++;
		ret = describe(&inventory->binaries.items[i], &inventory->items.items[i], store,
			       selection, diag);
		if (ret < 0)
			return ret;
	}
	return id ? 0 : read_timeline(store, selection, NULL, &inventory->timeline, diag);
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
