#include "daemon/query/inventory.h"

#include "daemon/files/rank.h"

/* Makes `items` anew from the two lists. */
static int join(struct inventory *inventory, bool lists_all, struct diag *diag)
{
	struct inventory_item bare = { 0 };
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
		item.is_bare = !stored->files[STORE_CODE].bytes &&
			       stored + 1 < inventory->stored.items + inventory->stored.count &&
			       id_is_bare_of(&stored->id, &stored[1].id);
		if (item.is_bare && !*stored->name)
			memcpy(stored->name, stored[1].name, sizeof(stored->name));
		if (item.is_bare)
			bare = item;
		else if (bare.stored && id_is_bare_of(&bare.stored->id, &stored->id))
			item.shared = bare.totals;
		if ((lists_all || item.series.count || item.shared.segments) &&
		    vec_push(&inventory->items, item) < 0)
			return diag_nomem(diag);
	}
	return 0;
}

/* Adds @binaries, which are in order and follow those that it has, with their series. */
static int add_binaries(struct inventory *inventory, struct store *store,
			const struct selection *selection, const struct store_binary_list *binaries,
			struct diag *diag)
{
	struct store_series_list series = { 0 };
	struct store_selection wanted;
	int ret;

	if (!binaries->count)
		return 0;
	wanted = selection_for_store(selection, &binaries->items[0].id);
	wanted.last_binary = &binaries->items[binaries->count - 1].id;
	ret = store_list_series(store, &wanted, &series, diag);
	if (ret < 0)
		goto out;
	if (vec_append(&inventory->stored, binaries) < 0 ||
	    vec_append(&inventory->series, &series) < 0) {
		ret = diag_nomem(diag);
		goto out;
	}
	series.count = 0;
out:
	store_series_list_free(&series);
	return ret;
}

/* Adds all that have the build-id of @id. Only the files of @reviewed are looked at anew. */
static int add_family(struct inventory *inventory, struct store *store,
		      const struct selection *selection, const struct id *id,
		      const struct id *reviewed, struct diag *diag)
{
	struct store_binary_list family = { 0 };
	int ret = store_list_binaries(store, STORE_MATCH_BUILD_ID, id_bare(id).text, &family, diag);

	for (size_t i = 0; ret >= 0 && i < family.count; i++)
		if (id_equal(&family.items[i].id, reviewed))
			ret = rank_review(store, &family.items[i], false, diag);
	if (ret < 0)
		goto out;
	ret = add_binaries(inventory, store, selection, &family, diag);
out:
	vec_free(&family);
	return ret;
}

/* Whether the profile of @subject may take traces of @other. */
static bool feeds(const struct inventory_item *other, const struct inventory_item *subject)
{
	const struct id *id = &subject->stored->id, *other_id = &other->stored->id;
	struct id original = id_across_bolt(other_id);

	if (!other->series.count || !(other->is_bare || id_is_variant(other_id)))
		return false;
	if (subject->is_bare)
		return id_is_bare_of(id, other_id);
	return id_is_bare_of(other_id, id) || id_equal(&original, id);
}

/* Leaves the item of @id, and after it those that feed it. */
static int keep_subject(struct inventory *inventory, const struct id *id, struct diag *diag)
{
	struct inventory_item *items, subject;
	size_t at = 0, kept = 1;
	int ret = join(inventory, true, diag);

	if (ret < 0)
		return ret;
	items = inventory->items.items;
	while (at < inventory->items.count && !id_equal(&items[at].stored->id, id))
		at++;
	if (at == inventory->items.count)
		return diag_fail(diag, -ENOENT, "no binary with id %s is known", id->text);
	subject = items[at];
	memmove(items + 1, items, at * sizeof(*items));
	items[0] = subject;
	for (size_t i = 1; i < inventory->items.count; i++)
		if (feeds(&items[i], &subject))
			items[kept++] = items[i];
	inventory->items.count = kept;
	return 0;
}

int inventory_list(struct inventory *inventory, struct store *store,
		   const struct selection *selection, const struct id *id, struct diag *diag)
{
	int ret = add_family(inventory, store, selection, id, id, diag);

	return ret < 0 ? ret : keep_subject(inventory, id, diag);
}

/* Makes up an entry for BOLT's input if only its variants are stored. */
static int add_original(struct inventory *inventory, const struct id *id)
{
	struct store_binary original = { .id = *id };
	struct id bolted = id_across_bolt(id);
	bool has_variant = false;

	vec_foreach (stored, &inventory->stored) {
		if (id_equal(&stored->id, id))
			return 0;
		has_variant |= id_is_bare_of(&bolted, &stored->id);
	}
	if (has_variant && vec_push(&inventory->stored, original) < 0)
		return -ENOMEM;
	vec_sort(&inventory->stored, id_compare);
	return 0;
}

static int list_release(struct inventory *inventory, struct store *store,
			const struct selection *selection, const struct id *id, struct diag *diag)
{
	struct id families[] = { id_bare(id), id_across_bolt(id) };

	qsort(families, ARRAY_SIZE(families), sizeof(*families), id_compare);
	for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
		int ret = add_family(inventory, store, selection, &families[i], id, diag);

		if (ret < 0)
			return ret;
	}
	if (!id_is_variant(id) && add_original(inventory, id) < 0)
		return diag_nomem(diag);
	return keep_subject(inventory, id, diag);
}

static bool share_build_id(const struct store_binary *a, const struct store_binary *b)
{
	struct id left = id_bare(&a->id), right = id_bare(&b->id);

	return id_equal(&left, &right);
}

int inventory_list_after(struct inventory *inventory, struct store *store,
			 const struct selection *selection, struct id *after, struct diag *diag)
{
	struct store_binary_list page = { 0 };
	int ret = store_page_binaries(store, after, &page, diag);
	size_t whole = page.count;

	if (ret < 0 || !page.count)
		return ret;
	/* The last build-id may have more variants, so it is left for the next page. */
	while (whole && share_build_id(&page.items[whole - 1], &page.items[page.count - 1]))
		whole--;
	page.count = whole ? whole : page.count;
	*after = page.items[page.count - 1].id;
	ret = add_binaries(inventory, store, selection, &page, diag);
	vec_free(&page);
	if (ret < 0)
		return ret;
	ret = join(inventory, selection_is_everything(selection), diag);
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
					.is_bare = item->is_bare,
					.has_shared = item->shared.segments,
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
	int order = COMPARE(MAX(b->totals.last_time, b->shared.last_time),
			    MAX(a->totals.last_time, a->shared.last_time));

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
	/* A bare build-id is known as one only beside a variant. */
	if (inventory->items.count && inventory->items.items[inventory->items.count - 1].is_bare)
		inventory->items.count--;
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
	int ret = id ? list_release(inventory, store, selection, id, diag)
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
	if (id) {
		wanted.binary = ids;
		wanted.last_binary = &ids[count - 1];
	} else {
		vec_sort(&inventory->items, compare_latest_first);
	}
	ret = store_list_windows_of(store, &wanted, ids, count, timelines, diag);
	if (ret == 0 && describe_all(inventory, timelines) < 0)
		ret = diag_nomem(diag);
	if (ret == 0 && id) {
		inventory->binaries.items->relatives = inventory->binaries.items + 1;
		inventory->binaries.items->relative_count = inventory->binaries.count - 1;
	}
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
