#include "daemon/query/release.h"

#include "base/parallel.h"
#include "daemon/files/analysis_cache.h"
#include "daemon/files/search.h"
#include "export/export.h"

static struct store *store_of(const struct release *release)
{
	return release->requester->daemon->store;
}

static struct batch_span span_of(const struct store_totals *totals)
{
	return (struct batch_span){ totals->batches, totals->since, totals->until,
				    totals->first_time, totals->last_time };
}

struct export_series release_list_series(const struct store_series *series,
					 const struct shares *shares)
{
	return (struct export_series){ .key = series->key,
				       .count = series->totals.count,
				       .cpu = series->totals.cpu,
				       .span = span_of(&series->totals),
				       .group = shares_group_of(shares, series->labels) };
}

/* Builds */

static void drop_builds_from(struct release *release, size_t first)
{
	while (release->builds.count > first) {
		struct build *build = &release->builds.items[--release->builds.count];

		analysis_cache_release(release->requester->daemon->cache, build->binary);
		analysis_cache_release(release->requester->daemon->cache, build->original);
		build_free_traces(build);
		store_series_list_free(&build->series);
	}
}

static struct build *new_build(struct release *release, const struct store_binary *stored)
{
	if (vec_push(&release->builds, (struct build){ .stored = *stored }) < 0)
		return NULL;
	return &release->builds.items[release->builds.count - 1];
}

struct reading {
	struct build *build;
	const struct shares *shares;
};

static int take_part(void *context, struct store_part *part, struct diag *diag)
{
	const struct reading *reading = context;
	size_t group = part->labels ? shares_group_of(reading->shares, part->labels) : 0;

	return trace_set_absorb(&reading->build->traces[group], &part->traces) < 0
		       ? diag_nomem(diag)
		       : 0;
}

static int read_build(struct release *release, struct build *build, struct diag *diag)
{
	struct store_selection selection =
		selection_for_store(&release->options->selection, &build->stored.id);
	struct reading reading = { build, &release->options->export.shares };
	int ret = store_read_parts(store_of(release), &selection,
				   reading.shares->count ? STORE_BY_LABELS : 0, take_part, &reading,
				   diag);

	return ret < 0 ? ret
		       : store_list_series(store_of(release), &selection, &build->series, diag);
}

static bool has_traces(const struct build *build)
{
	for (size_t i = 0; i <= SHARES_MAX; i++)
		if (build->traces[i].count)
			return true;
	return false;
}

/* A file that is missing or malformed spoils its own build alone. */
static int note_problem(struct build *build, int error, const struct diag *diag)
{
	if (error != -ENOPKG && error != -ENOEXEC)
		return error;
	build->error = error;
	build->problem = *diag;
	return 0;
}

static int open_binary(const struct release *release, struct store_binary *stored,
		       const struct binary **out, struct diag *diag)
{
	if (release->options->export.format->take)
		return search_and_open_with_lines(release->requester, stored, out, diag);
	return search_and_open(release->requester, stored, out, diag);
}

/* A build's traces are read while its files are opened, since each is work for one core. */
struct loading {
	struct release *release;
	struct build *build;
	struct store_binary stored; /* opening may change it, so it has this copy */
	int read_result, open_result;
	struct diag read_diag, open_diag;
};

static int read_or_open(void *context, size_t index, unsigned worker UNUSED)
{
	struct loading *loading = context;

	if (index == 0)
		loading->read_result =
			read_build(loading->release, loading->build, &loading->read_diag);
	else
		loading->open_result = open_binary(loading->release, &loading->stored,
						   &loading->build->binary, &loading->open_diag);
	return 0;
}

static int read_and_open(struct release *release, struct build *build, struct diag *diag)
{
	struct loading loading = { release, build, .stored = build->stored };

	parallel_for(2, read_or_open, &loading);
	build->stored = loading.stored;
	if (loading.read_result < 0) {
		*diag = loading.read_diag;
		return loading.read_result;
	}
	if (loading.open_result < 0)
		*diag = loading.open_diag;
	return note_problem(build, loading.open_result, diag);
}

/* Adds a build with its own traces if it is wanted, and opens it if there are any or if it
 * @competes for shared ones. A variant that cannot be opened does not compete. */
static int add_build(struct release *release, const struct store_binary *stored, bool is_wanted,
		     bool competes, struct diag *diag)
{
	struct build *build = new_build(release, stored);
	int ret;

	if (!build)
		return diag_nomem(diag);
	build->is_wanted = is_wanted;
	if (is_wanted && stored->has_traces &&
	    selection_is_everything(&release->options->selection))
		return read_and_open(release, build, diag);
	ret = is_wanted ? read_build(release, build, diag) : 0;
	if (ret < 0 || (!has_traces(build) && !competes))
		return ret;
	ret = open_binary(release, &build->stored, &build->binary, diag);
	return note_problem(build, ret, diag);
}

/* Variants */

int release_find_family(const struct store_binary_list *binaries, const struct id *id,
			struct family *family, struct diag *diag)
{
	size_t first = 0;

	family->variants.count = 0;
	family->bare = (struct store_binary){ .id = id_bare(id) };
	for (size_t end = binaries->count; first < end;) {
		size_t middle = first + (end - first) / 2;

		if (id_compare(&binaries->items[middle].id, &family->bare.id) < 0)
			first = middle + 1;
		else
			end = middle;
	}
	for (size_t i = first; i < binaries->count; i++) {
		const struct store_binary *binary = &binaries->items[i];
		struct id bare = id_bare(&binary->id);

		if (!id_equal(&bare, &family->bare.id))
			break;
		if (!id_is_variant(&binary->id))
			family->bare = *binary;
		else if ((binary->files[STORE_CODE].bytes || binary->has_traces) &&
			 vec_push(&family->variants, *binary) < 0)
			return diag_nomem(diag);
	}
	return 0;
}

static int read_family(struct store *store, const struct id *id, struct family *family,
		       struct diag *diag)
{
	struct store_binary_list list = { 0 };
	int ret = store_list_binaries(store, STORE_MATCH_BUILD_ID, id_bare(id).text, &list, diag);

	if (ret < 0)
		return ret;
	ret = release_find_family(&list, id, family, diag);
	vec_free(&list);
	return ret;
}

/* The traces under a bare build-id. */
struct shared {
	struct store_totals all, unfit;
	struct trace_key key; /* of the largest series */
};

static int list_shared(struct store *store, const struct store_selection *selection,
		       struct shared *shared, struct diag *diag)
{
	struct store_series_list list = { 0 };
	uint64_t most = 0;
	int ret = store_list_series(store, selection, &list, diag);

	vec_foreach (series, &list) {
		store_series_add_to(&shared->all, series);
		if (trace_kind_is_auxiliary(series->key.kind) || series->totals.count < most)
			continue;
		most = series->totals.count;
		shared->key = series->key;
	}
	store_series_list_free(&list);
	return ret;
}

static int add_family(struct release *release, const struct id *id, const struct family *family,
		      struct shared *shared, struct diag *diag)
{
	const struct store_binary *bare = &family->bare;
	struct store_selection selection =
		selection_for_store(&release->options->selection, &bare->id);
	size_t first = release->builds.count;
	int ret = 0;

	*shared = (struct shared){ 0 };
	/* If a file that is not BOLTed has this build-id too, those traces are its own. */
	if (bare->has_traces && !bare->files[STORE_CODE].bytes)
		ret = list_shared(store_of(release), &selection, shared, diag);
	if (ret < 0)
		return ret;
	vec_foreach (variant, &family->variants) {
		bool is_wanted = !id_is_variant(id) || id_equal(id, &variant->id);

		ret = add_build(release, variant, is_wanted, shared->all.segments > 0, diag);
		if (ret < 0)
			return ret;
	}
	if (!family->variants.count)
		shared->unfit = shared->all;
	if (!shared->all.segments || !family->variants.count)
		return 0;
	return variants_assign(store_of(release), &selection, release->builds.items + first,
			       family->variants.count, &release->options->export, &shared->unfit,
			       diag);
}

/* Adds the variant @id, or all variants of a bare build-id, and the others of that build-id, which
 * compete for its traces. */
static int try_variants(struct release *release, const struct id *id, struct shared *shared,
			struct diag *diag)
{
	struct family family = { 0 };
	int ret = read_family(store_of(release), id, &family, diag);

	if (ret < 0)
		goto out;
	ret = add_family(release, id, &family, shared, diag);
out:
	vec_free(&family.variants);
	return ret;
}

/* Adds a build that stands for the traces which fit none of the variants from @first on. */
static int add_unfit(struct release *release, const struct id *bare, size_t first,
		     const struct shared *shared, struct diag *diag)
{
	struct build *unfit = new_build(release, &(struct store_binary){ .id = *bare });

	if (!unfit)
		return diag_nomem(diag);
	unfit->shared = shared->unfit;
	unfit->shared_key = shared->key;
	diag_set(&unfit->problem,
		 "sent under the bare build-id, and no BOLTed file that lbrd has is "
		 "a fit; 'lbrctl add' the one that ran, and give each variant's "
		 "hosts a label");
	for (struct build *variant = &release->builds.items[first]; variant < unfit; variant++) {
		variant->shared_key = shared->key;
		if (variant->is_wanted && variant->error)
			unfit->problem = variant->problem;
		if (variant->is_wanted)
			continue;
		variant->error = 0;
		diag_set(&variant->problem,
			 "sent under the bare build-id, and a better fit is the variant %s",
			 variant->stored.id.text);
	}
	return 0;
}

static int add_variants(struct release *release, const struct id *id, struct diag *diag)
{
	struct id bare = id_bare(id);
	size_t first = release->builds.count;
	struct shared shared;
	int ret = try_variants(release, id, &shared, diag);

	if (ret < 0)
		return ret;
	/* The variant that these traces belong to may yet be found. */
	ret = shared.unfit.segments ? search_for_code(release->requester, &bare, diag) : 0;
	if (ret > 0) {
		drop_builds_from(release, first);
		ret = try_variants(release, id, &shared, diag);
	}
	return ret < 0 ? ret : add_unfit(release, &bare, first, &shared, diag);
}

/* One binary */

/* Only its file can tell whether @id is the build-id of a BOLTed binary, so this looks for one. */
static int find_family(struct release *release, const struct id *id, struct family *family,
		       struct diag *diag)
{
	int ret = read_family(store_of(release), id, family, diag);

	if (ret < 0 || !family->bare.has_traces || family->bare.files[STORE_CODE].bytes ||
	    family->variants.count)
		return ret;
	ret = search_for_code(release->requester, id, diag);
	return ret < 0 ? ret : read_family(store_of(release), id, family, diag);
}

static int add_binary(struct release *release, const struct id *id, struct diag *diag)
{
	struct family family = { 0 };
	bool is_bolted;
	int ret;

	if (id_is_variant(id))
		return add_variants(release, id, diag);
	ret = find_family(release, id, &family, diag);
	is_bolted = !family.bare.files[STORE_CODE].bytes && family.variants.count;
	vec_free(&family.variants);
	if (ret < 0)
		return ret;
	if (is_bolted)
		return add_variants(release, id, diag);
	return add_build(release, &family.bare, true, false, diag);
}

/* Sources */

static int open_original(struct release *release, struct build *build, struct diag *diag)
{
	struct store_binary original = { .id = id_across_bolt(&build->stored.id) };
	int ret = open_binary(release, &original, &build->original, diag);

	if (ret < 0)
		diag_prepend(diag, "%s is BOLTed, and its profile needs the original",
			     selection_name_of(&build->stored));
	return note_problem(build, ret, diag);
}

static bool is_same_but_for_rate(const struct export_series *a, const struct export_series *b)
{
	return a->group == b->group && a->key.kind == b->key.kind &&
	       strcmp(a->key.event, b->key.event) == 0;
}

static void add_shared_spans(struct export_source *source, const struct build *build)
{
	for (enum trace_kind kind = TRACE_BRANCHES; kind <= TRACE_SAMPLES; kind++) {
		struct batch_span shared = span_of(&build->shared_kinds[kind]);

		vec_foreach (series, &source->series) {
			if (series->key.kind != kind || !shared.until)
				continue;
			series->note = "with those sent under the bare build-id and found to fit";
			batch_span_add(&series->span, &shared);
			shared.batches = 0;
		}
	}
}

static int add_series(struct export_source *source, const struct build *build,
		      const struct shares *shares)
{
	for (size_t group = 0; group <= SHARES_MAX; group++) {
		size_t first = source->series.count;

		if (export_source_add_set(source, &build->traces[group]) < 0)
			return -ENOMEM;
		for (size_t i = first; i < source->series.count; i++)
			source->series.items[i].group = group;
	}
	vec_foreach (series, &source->series) {
		vec_foreach (stored, &build->series) {
			struct export_series listed = release_list_series(stored, shares);

			if (!is_same_but_for_rate(&listed, series))
				continue;
			/* The store lists all rates as one. The first gets the batches. */
			for (const struct export_series *earlier = source->series.items;
			     earlier < series; earlier++)
				if (is_same_but_for_rate(&listed, earlier))
					listed.span.batches = 0;
			batch_span_add(&series->span, &listed.span);
		}
	}
	add_shared_spans(source, build);
	if (source->series.count)
		return 0;
	return vec_push(&source->series, (struct export_series){ .key = build->shared_key,
								 .count = build->shared.count,
								 .cpu = build->shared.cpu,
								 .span = span_of(&build->shared) });
}

static int add_source(struct release *release, struct build *build)
{
	struct export_source *source;

	if (vec_push(&release->sources,
		     (struct export_source){ .name = selection_name_of(&build->stored),
					     .id = build->stored.id,
					     .binary = build->binary,
					     .original = build->original,
					     .error = build->error }) < 0)
		return -ENOMEM;
	source = &release->sources.items[release->sources.count - 1];
	source->problem = *build->problem.text ? build->problem.text : NULL;
	return add_series(source, build, &release->options->export.shares);
}

int release_add_original(struct release *release, struct diag *diag)
{
	struct export_source *first = release->sources.items;
	struct store_binary stored = { .id = id_across_bolt(&first->id) };
	struct build *build = release->builds.items;
	int ret;

	if (!first->binary || !first->binary->bat || first->original)
		return 0;
	while (build->binary != first->binary)
		build++;
	ret = search_and_open(release->requester, &stored, &build->original, diag);
	first->original = build->original;
	return ret == -ENOPKG || ret == -ENOEXEC ? 0 : ret;
}

static int add_sources(struct release *release, struct diag *diag)
{
	const struct format *format = release->options->export.format;
	/* The code of one function is shown with the original's source lines. */
	bool needs_originals = release->options->onto || release->options->function ||
			       format->take || (format->is_raw && !format->is_recorded);

	vec_foreach (build, &release->builds) {
		int ret = 0;

		if (needs_originals && has_traces(build) && build->binary && build->binary->bat)
			ret = open_original(release, build, diag);
		if (ret < 0)
			return ret;
		if (!build->error || !has_traces(build))
			continue;
		/* A format may do without the binary, or without the original. */
		if (format->binary_is_optional || (build->binary && !release->options->onto)) {
			build->error = 0;
			*build->problem.text = '\0';
		}
	}
	for (int has_problem = 0; has_problem <= 1; has_problem++)
		vec_foreach (build, &release->builds)
			if ((has_traces(build) || build->shared.segments) &&
			    (*build->problem.text != '\0') == has_problem &&
			    add_source(release, build) < 0)
				return diag_nomem(diag);
	return 0;
}

int release_open(struct release *release, const struct id *id, struct diag *diag)
{
	const struct format *format = release->options->export.format;
	struct id bolted = id_across_bolt(id);
	int ret = add_binary(release, id, diag);

	if (ret < 0)
		return ret;
	/* These formats would speak of the variants' code, not of the original's. */
	if (!id_is_variant(id) && !format->is_raw && !format->skips_bat)
		ret = add_variants(release, &bolted, diag);
	return ret < 0 ? ret : add_sources(release, diag);
}

void release_close(struct release *release)
{
	vec_foreach (source, &release->sources)
		vec_free(&source->series);
	vec_free(&release->sources);
	drop_builds_from(release, 0);
	vec_free(&release->builds);
}
