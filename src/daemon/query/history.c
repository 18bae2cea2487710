#include "daemon/query/history.h"

#include "base/hash.h"
#include "export/export.h"
#include "export/weights.h"

enum {
	/* More would save round trips to the store, and take more memory. */
	BUILDS_AT_ONCE = 256
};

VEC_STRUCT(ids, struct id);

/* A release lies under two build-ids: the original's, and that of its BOLTed variants. */
static int want_release(struct ids *ids, const struct id *member, struct diag *diag)
{
	if (vec_push(ids, id_bare(member)) < 0 || vec_push(ids, id_across_bolt(member)) < 0)
		return diag_nomem(diag);
	return 0;
}

/* The id of the original, if @binary is a variant or the bare build-id of some. */
static int find_release(const struct store_binary_list *relatives,
			const struct store_binary *binary, struct id *out, struct diag *diag)
{
	struct family family = { 0 };
	bool is_bolted = id_is_variant(&binary->id);
	int ret = 0;

	if (!is_bolted && !binary->files[STORE_CODE].bytes)
		ret = release_find_family(relatives, &binary->id, &family, diag);
	*out = is_bolted || family.variants.count ? id_across_bolt(&binary->id) : binary->id;
	vec_free(&family.variants);
	return ret;
}

static int add_build(struct history *history, const struct store_binary_list *relatives,
		     const char *name, const struct store_binary *binary, struct diag *diag)
{
	const struct store_binary *original;
	struct history_build build = { 0 };
	int ret = find_release(relatives, binary, &build.id, diag);

	if (ret < 0)
		return ret;
	original = store_binary_in(relatives, &build.id);
	if (original && *original->program && strcmp(original->program, name) != 0)
		return 0;
	build.is_declared = original ? *original->program : *binary->program;
	snprintf(build.name, sizeof(build.name), "%s", selection_name_of(binary));
	return vec_push(&history->builds, build) < 0 ? diag_nomem(diag) : 0;
}

int history_add(struct history *history, struct store *store, const char *name, struct diag *diag)
{
	struct store_binary_list named = { 0 }, relatives = { 0 };
	struct ids ids = { 0 };
	int ret = store_list_binaries(store, STORE_MATCH_PROGRAM, name, &named, diag);

	for (size_t i = 0; ret == 0 && i < named.count; i++)
		ret = want_release(&ids, &named.items[i].id, diag);
	if (ret < 0)
		goto out;
	ret = store_list_families(store, ids.items, ids.count, &relatives, diag);
	for (size_t i = 0; ret == 0 && i < named.count; i++)
		ret = add_build(history, &relatives, name, &named.items[i], diag);
out:
	vec_free(&ids);
	vec_free(&named);
	vec_free(&relatives);
	return ret;
}

/* The selected series and windows of some binaries. Start with a zeroed one, and fill `ids`. */
struct survey {
	struct ids ids;
	struct store_series_list series;
	struct store_timeline *timelines; /* one for each id, and one for all */
};

static int survey_read(struct survey *survey, struct store *store,
		       const struct store_selection *selection, struct diag *diag)
{
	survey->ids.count = id_sort_unique(survey->ids.items, survey->ids.count);
	survey->timelines = calloc(survey->ids.count + 1, sizeof(*survey->timelines));
	if (!survey->timelines)
		return diag_nomem(diag);
	return store_survey(store, selection, survey->ids.items, survey->ids.count, &survey->series,
			    survey->timelines, diag);
}

/* @id is among those surveyed. */
static const struct store_timeline *survey_windows(const struct survey *survey, const struct id *id)
{
	const struct id *found = vec_find(&survey->ids, id, id_compare);

	return &survey->timelines[found - survey->ids.items];
}

static void survey_free(struct survey *survey)
{
	for (size_t i = 0; survey->timelines && i <= survey->ids.count; i++)
		vec_free(&survey->timelines[i]);
	free(survey->timelines);
	store_series_list_free(&survey->series);
	vec_free(&survey->ids);
}

/* Some builds, while their members are listed. */
struct listing {
	struct history *history;
	const struct options *options;
	struct store_binary_list members;
	struct survey survey;
	struct history_build *build;   /* the one whose turn it is */
	struct store_timeline windows; /* of its members */
};

static void stamp(struct history *history, uint64_t value)
{
	history->stamp = hash_bytes(history->stamp, &value, sizeof(value));
}

/* Traces under a bare build-id may be those of any of its variants. */
static bool may_be_one_file(const struct id *earlier, const struct id *member)
{
	struct id bare = id_bare(member);

	return id_equal(earlier, &bare);
}

static int list_member(struct listing *listing, const struct store_binary *member,
		       struct diag *diag)
{
	const struct options *options = listing->options;
	struct history_build *build = listing->build;
	struct store_totals totals = { 0 };
	const struct store_timeline *windows;
	struct store_series_list list;
	size_t next = 0;

	for (enum store_role role = 0; role < STORE_ROLES; role++)
		stamp(listing->history, member->files[role].hash);
	if (!member->has_traces)
		return 0;
	list = store_series_of(&listing->survey.series, &member->id, &next);
	vec_foreach (series, &list) {
		store_totals_add(&totals, &series->totals);
		if (vec_push(&build->source.series,
			     release_list_series(series, &options->export.shares)) < 0)
			return diag_nomem(diag);
	}
	if (!totals.segments)
		return 0;
	stamp(listing->history, totals.bytes);
	stamp(listing->history, build->is_declared);
	if (*build->newest_file.text && !may_be_one_file(&build->newest_file, &member->id))
		build->has_several_files = true;
	if (totals.first_time >= build->first_time) {
		build->first_time = totals.first_time;
		build->newest_file = member->id;
	}
	windows = survey_windows(&listing->survey, &member->id);
	return vec_append(&listing->windows, windows) < 0 ? diag_nomem(diag) : 0;
}

/* The one time at which all of the traces would have faded as much as they have, each by its own.
 * So a stray batch from today does not revive an old build. Windows weigh by CPU time, since one
 * of branches has far more counts than one of samples that stands for the same work. */
static int64_t fading_time(const struct export_source *source, const struct store_timeline *windows,
			   double half_life_s)
{
	double untimed_rate = weights_untimed_rate(source), total = 0, faded = 0;
	int64_t last = 0;

	vec_foreach (window, windows)
		last = MAX(last, window->last_time);
	if (half_life_s <= 0)
		return last;
	vec_foreach (window, windows) {
		uint64_t untimed = cpu_time_untimed(&window->cpu, window->count);
		double seconds = (double)window->cpu.ns / 1e9 + (double)untimed * untimed_rate;

		total += seconds;
		faded += seconds * exp2((double)(window->last_time - last) / half_life_s);
	}
	return faded > 0 ? last + llround(half_life_s * log2(faded / total)) : last;
}

static int list_build(struct listing *listing, struct diag *diag)
{
	struct history_build *build = listing->build;
	struct id bolted = id_across_bolt(&build->id);
	struct family family = { 0 };
	int ret = release_find_family(&listing->members, &build->id, &family, diag);

	if (ret < 0)
		goto out;
	ret = list_member(listing, &family.bare, diag);
	if (ret < 0)
		goto out;
	ret = release_find_family(&listing->members, &bolted, &family, diag);
	if (ret == 0 && !family.bare.files[STORE_CODE].bytes)
		ret = list_member(listing, &family.bare, diag);
	for (size_t i = 0; ret == 0 && i < family.variants.count; i++)
		ret = list_member(listing, &family.variants.items[i], diag);
	build->source.time = fading_time(&build->source, &listing->windows,
					 (double)listing->options->export.half_life_s);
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

static int survey_members(struct listing *listing, struct store *store,
			  const struct history_build *builds, size_t count, struct diag *diag)
{
	struct store_selection selection = selection_for_store(&listing->options->selection, NULL);
	struct ids *ids = &listing->survey.ids;
	int ret = 0;

	for (size_t i = 0; ret == 0 && i < count; i++)
		ret = want_release(ids, &builds[i].id, diag);
	if (ret < 0)
		return ret;
	ret = store_list_families(store, ids->items, ids->count, &listing->members, diag);
	if (ret < 0)
		return ret;
	ids->count = 0;
	vec_foreach (member, &listing->members)
		if (member->has_traces && vec_push(ids, member->id) < 0)
			return diag_nomem(diag);
	return survey_read(&listing->survey, store, &selection, diag);
}

/* Lists the builds from @first on, as many as are taken at once. */
static int list_builds(struct history *history, size_t first, struct store *store,
		       const struct options *options, struct diag *diag)
{
	size_t count = MIN(history->builds.count - first, BUILDS_AT_ONCE);
	struct listing listing = { .history = history, .options = options };
	int ret = survey_members(&listing, store, &history->builds.items[first], count, diag);

	for (size_t i = first; ret == 0 && i < first + count; i++) {
		listing.build = &history->builds.items[i];
		if (i == 0 || compare_ids(listing.build, listing.build - 1) != 0)
			ret = list_build(&listing, diag);
	}
	survey_free(&listing.survey);
	vec_free(&listing.members);
	return ret;
}

int history_list(struct history *history, struct store *store, const struct options *options,
		 struct diag *diag)
{
	size_t kept = 0;

	vec_sort(&history->builds, compare_ids);
	for (size_t first = 0; first < history->builds.count; first += BUILDS_AT_ONCE) {
		int ret = list_builds(history, first, store, options, diag);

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
	struct survey survey = { 0 };
	int64_t latest = -1;
	int ret;

	if (vec_reserve(&survey.ids, history->builds.count) < 0)
		return diag_nomem(diag);
	vec_foreach (build, &history->builds)
		survey.ids.items[survey.ids.count++] = build->newest_file;
	ret = survey_read(&survey, store, &(struct store_selection){ 0 }, diag);
	if (ret < 0)
		goto out;
	vec_foreach (build, &history->builds) {
		const struct store_timeline *windows = survey_windows(&survey, &build->newest_file);

		if (windows->count && windows->items->first_time > latest) {
			latest = windows->items->first_time;
			*out = build;
		}
	}
out:
	survey_free(&survey);
	return ret;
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
	if (format->is_raw && build->has_several_files)
		return diag_fail(diag, -EINVAL,
				 "%s is about one file's addresses, but '%.100s' has traces of "
				 "several, BOLTed or not; give the path or id of one, such as %s",
				 format->name, name, build->newest_file.text);
	ret = find_newest(store, history, &build, diag);
	*out = format->is_raw || format->skips_bat ? build->newest_file : build->id;
	return ret;
}

/* Until they are listed, a build is there once for each of its members that has the name. */
static bool has_several_builds(const struct history *history)
{
	vec_foreach (build, &history->builds)
		if (compare_ids(build, history->builds.items) != 0)
			return true;
	return false;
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
	if (found == 0 && !has_several_builds(&history))
		history_free(&history);
	if (ret == 0 && history.builds.count)
		ret = choose_build(&history, store, options, text, out, diag);
	else if (ret == 0 && found < 0)
		ret = diag_fail(diag, found, "%s", plain.text);
	history_free(&history);
	return ret;
}
