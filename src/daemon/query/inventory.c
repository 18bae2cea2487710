#include "daemon/query/inventory.h"

#include "daemon/files/binaries.h"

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
		if (ret == 0 && vec_push(out, totals_of(window)) < 0)
			ret = diag_nomem(diag);
	vec_free(&windows);
	return ret;
}

static int take_series(struct page_binary *binary, const struct store_series_list *own)
{
	struct store_totals totals = { 0 };

	vec_foreach (series, own) {
		store_totals_add(&totals, &series->totals);
		if (vec_push(&binary->series, (struct page_series){ series->labels, &series->key,
								    totals_of(&series->totals) }) <
		    0)
			return -ENOMEM;
	}
	binary->totals = totals_of(&totals);
	return 0;
}

static int list_binaries(struct inventory *inventory, bool lists_all)
{
	size_t next = 0;

	if (vec_reserve(&inventory->binaries, inventory->stored.count) < 0)
		return -ENOMEM;
	vec_foreach (stored, &inventory->stored) {
		struct store_series_list own =
			store_series_of(&inventory->series, &stored->id, &next);
		struct page_binary *binary =
			&inventory->binaries.items[inventory->binaries.count++];

		*binary = (struct page_binary){ .id = &stored->id,
						.name = stored->name,
						.parts = binaries_parts(stored) };
		if (take_series(binary, &own) < 0)
			return -ENOMEM;
		inventory->binaries.count -= !lists_all && !binary->series.count;
	}
	return 0;
}

static int compare_latest_first(const void *left, const void *right)
{
	const struct page_binary *a = left, *b = right;
	int order = COMPARE(b->totals.last_time, a->totals.last_time);

	return order ? order : id_compare(a->id, b->id);
}

static void keep_first(struct inventory *inventory, size_t count)
{
	for (; inventory->binaries.count > count; inventory->binaries.count--) {
		struct page_binary *binary =
			&inventory->binaries.items[inventory->binaries.count - 1];

		vec_free(&binary->series);
		vec_free(&binary->timeline);
	}
}

int inventory_read(struct inventory *inventory, struct store *store,
		   const struct selection *selection, const struct id *id, size_t limit,
		   struct diag *diag)
{
	struct store_selection wanted = selection_for_store(selection, id);
	int ret = store_list_binaries(store, id ? STORE_MATCH_ID : STORE_MATCH_ALL,
				      id ? id->text : NULL, &inventory->stored, diag);

	if (ret == 0 && id && !inventory->stored.count)
		ret = diag_fail(diag, -ENOENT, "lbrd knows no binary %s", id->text);
	if (ret == 0)
		ret = store_list_series(store, &wanted, &inventory->series, diag);
	if (ret == 0 && list_binaries(inventory, id || selection_is_everything(selection)) < 0)
		ret = diag_nomem(diag);
	if (ret == 0 && !id)
		ret = read_timeline(store, selection, NULL, &inventory->timeline, diag);
	vec_sort(&inventory->binaries, compare_latest_first);
	inventory->total_count = inventory->binaries.count;
	keep_first(inventory, limit);
	vec_foreach (binary, &inventory->binaries)
		if (ret == 0 && binary->series.count)
			ret = read_timeline(store, selection, binary->id, &binary->timeline, diag);
	return ret;
}

void inventory_free(struct inventory *inventory)
{
	keep_first(inventory, 0);
	vec_free(&inventory->binaries);
	vec_free(&inventory->timeline);
	vec_free(&inventory->stored);
	store_series_list_free(&inventory->series);
}
