#include "daemon/query/history.h"

#include <xxhash.h>

#include "export/export.h"

/* The id of the original, if @binary is a variant or the bare build-id of some. */
static int find_release(struct store *store, const struct store_binary *binary, struct id *out,
			struct diag *diag)
{
	struct family family = { 0 };
	bool is_bolted = id_is_variant(&binary->id);
	int ret = 0;

	if (!is_bolted && !binary->files[STORE_CODE].bytes)
		ret = release_read_family(store, &binary->id, &family, diag);
	*out = is_bolted || family.variants.count ? id_across_bolt(&binary->id) : binary->id;
	vec_free(&family.variants);
	return ret;
}

static int add_build(struct history *history, struct store *store, const char *name,
		     const struct store_binary *binary, struct diag *diag)
{
	struct history_build build = { 0 };
	struct store_binary original = *binary;
	int ret = find_release(store, binary, &build.id, diag);

	if (ret == 0 && !id_equal(&build.id, &binary->id))
		ret = store_find_binary(store, &build.id, &original, diag);
	if (ret < 0 && ret != -ENOENT)
		return ret;
	if (ret == 0 && *original.program && strcmp(original.program, name) != 0)
		return 0;
	build.is_declared = ret == 0 ? *original.program : *binary->program;
	snprintf(build.name, sizeof(build.name), "%s", selection_name_of(binary));
	return vec_push(&history->builds, build) < 0 ? diag_nomem(diag) : 0;
}

int history_add(struct history *history, struct store *store, const char *name, struct diag *diag)
{
	struct store_binary_list named = { 0 };
	int ret = store_list_binaries(store, STORE_MATCH_PROGRAM, name, &named, diag);

	for (size_t i = 0; ret == 0 && i < named.count; i++)
		ret = add_build(history, store, name, &named.items[i], diag);
	vec_free(&named);
	return ret;
}

/* One build, while its members are listed. */
struct listing {
	struct history *history;
	struct history_build *build;
	struct store *store;
	const struct options *options;
	struct store_timeline windows;
};

static void stamp(struct history *history, uint64_t value)
{
	history->stamp = XXH3_64bits_withSeed(&value, sizeof(value), history->stamp);
}

static int list_windows(struct listing *listing, const struct store_selection *selection,
			struct diag *diag)
{
	struct store_timeline windows = { 0 };
	int ret = store_list_windows(listing->store, selection, &windows, diag);

	vec_foreach (window, &windows)
		if (vec_push(&listing->windows, *window) < 0)
			ret = diag_nomem(diag);
	vec_free(&windows);
	return ret;
}

static int list_member(struct listing *listing, const struct store_binary *member,
		       struct diag *diag)
{
	const struct options *options = listing->options;
	struct store_selection selection = selection_for_store(&options->selection, &member->id);
	struct history_build *build = listing->build;
	struct store_series_list list = { 0 };
	struct store_totals totals = { 0 };
	int ret;

	for (enum store_role role = 0; role < STORE_ROLES; role++)
		stamp(listing->history, member->files[role].hash);
	if (!member->has_traces)
		return 0;
	ret = store_list_series(listing->store, &selection, &list, diag);
	vec_foreach (series, &list) {
		store_totals_add(&totals, &series->totals);
		if (vec_push(&build->source.series,
			     release_list_series(series, &options->export.shares)) < 0)
			ret = diag_nomem(diag);
	}
	store_series_list_free(&list);
	if (ret < 0 || !totals.segments)
		return ret;
	stamp(listing->history, totals.bytes);
	stamp(listing->history, build->is_declared);
	if (totals.first_time >= build->first_time) {
		build->first_time = totals.first_time;
		build->newest_file = member->id;
	}
	return list_windows(listing, &selection, diag);
}

/* The one time at which all of the traces would have faded as much as they have, each by its own.
 * So a stray batch from today does not revive an old build. */
static int64_t fading_time(const struct store_timeline *windows, double half_life_s)
{
	double total = 0, faded = 0;
	int64_t last = 0;

	vec_foreach (window, windows)
		last = MAX(last, window->last_time);
	if (half_life_s <= 0)
		return last;
	vec_foreach (window, windows) {
		double count = (double)window->count + 1;

		total += count;
		faded += count * exp2((double)(window->last_time - last) / half_life_s);
	}
	return total > 0 ? last + llround(half_life_s * log2(faded / total)) : 0;
}

static int list_build(struct listing *listing, struct diag *diag)
{
	struct history_build *build = listing->build;
	struct id bolted = id_across_bolt(&build->id);
	struct family family = { 0 };
	int ret = release_read_family(listing->store, &build->id, &family, diag);

	if (ret < 0)
		goto out;
	ret = list_member(listing, &family.bare, diag);
	if (ret < 0)
		goto out;
	ret = release_read_family(listing->store, &bolted, &family, diag);
	if (ret == 0 && !family.bare.files[STORE_CODE].bytes)
		ret = list_member(listing, &family.bare, diag);
	for (size_t i = 0; ret == 0 && i < family.variants.count; i++)
		ret = list_member(listing, &family.variants.items[i], diag);
	build->source.time =
		fading_time(&listing->windows, (double)listing->options->export.half_life_s);
out:
	vec_free(&family.variants);
	vec_free(&listing->windows);
	return ret;
}

static int compare_ids(const void *a, const void *b)
{
	return id_compare(&((const struct history_build *)a)->id,
			  &((const struct history_build *)b)->id);
}

static int compare_newest_first(const void *left, const void *right)
{
	const struct history_build *a = left, *b = right;
	int order = COMPARE(b->source.time, a->source.time);

	return order ? order : compare_ids(a, b);
}

int history_list(struct history *history, struct store *store, const struct options *options,
		 struct diag *diag)
{
	size_t kept = 0;

	vec_sort(&history->builds, compare_ids);
	vec_foreach (build, &history->builds) {
		struct listing listing = { history, build, store, options, { 0 } };
		bool is_repeat =
			build > history->builds.items && compare_ids(build, build - 1) == 0;
		int ret = is_repeat ? 0 : list_build(&listing, diag);

		if (ret < 0)
			return ret;
	}
	vec_foreach (build, &history->builds)
		if (build->source.series.count)
			history->builds.items[kept++] = *build;
	history->builds.count = kept;
	vec_sort(&history->builds, compare_newest_first);
	vec_foreach (build, &history->builds) {
		build->source.name = build->name;
		build->source.id = build->id;
		if (vec_push(&history->sources, build->source) < 0)
			return diag_nomem(diag);
	}
	return 0;
}

void history_free(struct history *history)
{
	vec_foreach (build, &history->builds)
		vec_free(&build->source.series);
	vec_free(&history->builds);
	vec_free(&history->sources);
}

/* Naming one build */

/* Builds run side by side, so the newest is the one whose traces began last, at any time. */
static int find_newest(struct store *store, const struct history *history,
		       const struct history_build **out, struct diag *diag)
{
	int64_t latest = -1;

	vec_foreach (build, &history->builds) {
		struct store_selection selection = { .binary = &build->newest_file };
		struct store_timeline windows = { 0 };
		int ret = store_list_windows(store, &selection, &windows, diag);

		if (windows.count && windows.items->first_time > latest) {
			latest = windows.items->first_time;
			*out = build;
		}
		vec_free(&windows);
		if (ret < 0)
			return ret;
	}
	return 0;
}

static int ask_which(const struct history *history, const char *name, struct diag *diag)
{
	diag_set(
		diag,
		"several binaries are named '%.100s'; carry them onto one with --onto, or give the "
		"id of one, newest first:",
		name);
	vec_foreach (build, &history->builds)
		selection_list_binary(&build->id, build->name, diag);
	return -ENOTUNIQ;
}

static int choose_build(struct history *history, struct store *store, const struct options *options,
			const char *name, struct id *out, struct diag *diag)
{
	const struct format *format = options->export.format;
	const struct history_build *build;
	int ret = history_list(history, store, options, diag);

	if (ret < 0)
		return ret;
	if (!history->builds.count)
		return diag_fail(diag, -ENODATA,
				 "no build of '%.200s' has traces in this selection", name);
	if (history->builds.count > 1 && format->write && !format->names_only)
		return ask_which(history, name, diag);
	build = history->builds.items;
	ret = find_newest(store, history, &build, diag);
	*out = format->is_raw || format->skips_bat ? build->newest_file : build->id;
	return ret;
}

int history_find_binary(struct store *store, const struct options *options, const char *text,
			struct id *out, struct diag *diag)
{
	struct history history = { 0 };
	struct diag plain;
	int found = selection_find_binary(store, text, out, &plain), ret = 0;
	bool is_id = found == 0 && strcasecmp(text, out->text) == 0;

	if (!is_id && (found == 0 || found == -ENOENT || found == -ENOTUNIQ))
		ret = history_add(&history, store, text, diag);
	/* The name of one file means that file, unless a program has the name too. */
	if (found == 0 && history.builds.count <= 1)
		history_free(&history);
	if (ret == 0 && history.builds.count)
		ret = choose_build(&history, store, options, text, out, diag);
	else if (ret == 0 && found < 0)
		ret = diag_fail(diag, found, "%s", plain.text);
	history_free(&history);
	return ret;
}
