#include "daemon/query/query.h"

#include "base/when.h"
#include "daemon/files/analysis_cache.h"
#include "daemon/files/search.h"

static struct store *store_of(const struct query *query)
{
	return query->requester.daemon->store;
}

static const char *name_of(const struct store_binary *binary)
{
	return *binary->name ? binary->name : binary->id.text;
}

static const char *batches_word(const struct store_totals *totals)
{
	return totals->batches == 1 ? "batch" : "batches";
}

/* Sums up what the selection holds of @id, without reading traces. */
static int read_totals(const struct query *query, const struct id *id, struct store_totals *out,
		       struct diag *diag)
{
	struct store_selection selection = selection_for_store(&query->options.selection, id);
	struct store_series_list list = { 0 };
	int ret = store_list_series(store_of(query), &selection, &list, diag);

	*out = (struct store_totals){ 0 };
	vec_foreach (series, &list)
		store_totals_add(out, &series->totals);
	store_series_list_free(&list);
	return ret;
}

/* Builds */

static void free_build(struct query *query, struct build *build)
{
	analysis_cache_release(query->requester.daemon->cache, build->binary);
	analysis_cache_release(query->requester.daemon->cache, build->original);
	trace_set_free(&build->traces);
}

static void drop_builds_from(struct query *query, size_t first)
{
	while (query->builds.count > first)
		free_build(query, &query->builds.items[--query->builds.count]);
}

static void drop_empty_builds(struct query *query)
{
	size_t kept = 0;

	vec_foreach (build, &query->builds) {
		if (build->traces.count)
			query->builds.items[kept++] = *build;
		else
			free_build(query, build);
	}
	query->builds.count = kept;
}

/* Adds a build with its own traces if it is wanted, and opens it if there are any or if it
 * @competes for shared ones. A variant that cannot be opened does not compete. */
static int add_build(struct query *query, const struct store_binary *stored, bool is_wanted,
		     bool competes, struct diag *diag)
{
	struct store_selection selection =
		selection_for_store(&query->options.selection, &stored->id);
	struct build *build;
	int ret = 0;

	if (vec_push(&query->builds, (struct build){ .stored = *stored, .is_wanted = is_wanted }) <
	    0)
		return diag_nomem(diag);
	build = &query->builds.items[query->builds.count - 1];
	if (is_wanted)
		ret = store_read(store_of(query), &selection, &build->traces, &build->own, diag);
	if (ret < 0 || (!build->traces.count && !competes))
		return ret;
	ret = search_and_open(&query->requester, &build->stored, &build->binary, diag);
	if (ret != -ENOPKG && ret != -ENOEXEC)
		return ret;
	if (build->traces.count)
		return query->options.export.format->binary_is_optional ? 0 : ret;
	if (is_wanted)
		query->left_out = *diag;
	return 0;
}

/* Variants */

/* What is stored under one build-id. */
struct family {
	struct store_binary bare;	   /* only its id is set if nothing is stored under that */
	struct store_binary_list variants; /* with code or traces */
};

static int read_family(struct store *store, const struct id *id, struct family *family,
		       struct diag *diag)
{
	struct store_binary_list *list = &family->variants;
	size_t kept = 0;
	int ret;

	vec_free(list);
	family->bare = (struct store_binary){ .id = id_bare(id) };
	ret = store_list_binaries(store, STORE_MATCH_BUILD_ID, family->bare.id.text, list, diag);
	vec_foreach (binary, list) {
		if (!id_is_variant(&binary->id))
			family->bare = *binary;
		else if (binary->files[STORE_CODE].bytes || binary->has_traces)
			list->items[kept++] = *binary;
	}
	list->count = kept;
	return ret;
}

static int add_family(struct query *query, const struct id *id, const struct family *family,
		      struct store_totals *unfit, struct diag *diag)
{
	const struct store_binary *bare = &family->bare;
	struct store_selection selection =
		selection_for_store(&query->options.selection, &bare->id);
	struct store_totals shared = { 0 };
	size_t first = query->builds.count;
	int ret = 0;

	/* If a file that is not BOLTed has this build-id too, those traces are its own. */
	if (bare->has_traces && !bare->files[STORE_CODE].bytes)
		ret = read_totals(query, &bare->id, &shared, diag);
	if (ret < 0)
		return ret;
	vec_foreach (variant, &family->variants) {
		bool is_wanted = !id_is_variant(id) || id_equal(id, &variant->id);

		ret = add_build(query, variant, is_wanted, shared.segments > 0, diag);
		if (ret < 0)
			return ret;
	}
	*unfit = family->variants.count ? (struct store_totals){ 0 } : shared;
	if (!shared.segments || !family->variants.count)
		return 0;
	return variants_assign(store_of(query), &selection, query->builds.items + first,
			       family->variants.count, query->options.export.max_misfit_percent,
			       unfit, diag);
}

/* Adds the variant @id, or all variants of a bare build-id, and the others of that build-id, which
 * compete for its traces. *unfit is what fits none of them. */
static int try_variants(struct query *query, const struct id *id, struct store_totals *unfit,
			struct diag *diag)
{
	struct family family = { 0 };
	int ret = read_family(store_of(query), id, &family, diag);

	if (ret < 0)
		goto out;
	ret = add_family(query, id, &family, unfit, diag);
out:
	vec_free(&family.variants);
	return ret;
}

static void note_left_out(struct query *query, const struct id *id,
			  const struct store_totals *totals, const char *reason, const char *detail)
{
	struct diag note;

	if (!totals->segments)
		return;
	diag_set(&note,
		 "left out %" PRIu64 " %s sent under the bare build-id %s, from %s to %s: %s%s",
		 totals->batches, batches_word(totals), id_bare(id).text,
		 when_format(totals->since).text, when_format(totals->until).text, reason, detail);
	writer_printf(&query->notes, "%s\n", note.text);
	if (!*query->left_out.text)
		query->left_out = note;
}

static int add_variants(struct query *query, const struct id *id, struct diag *diag)
{
	struct id bare = id_bare(id);
	size_t first = query->builds.count;
	struct store_totals unfit;
	int ret = try_variants(query, id, &unfit, diag);

	if (ret < 0)
		return ret;
	/* The variant that these traces belong to may yet be found. */
	ret = unfit.segments ? search_for_code(&query->requester, &bare, diag) : 0;
	if (ret > 0) {
		drop_builds_from(query, first);
		ret = try_variants(query, id, &unfit, diag);
	}
	if (ret < 0)
		return ret;
	for (size_t i = first; i < query->builds.count; i++) {
		const struct build *rival = &query->builds.items[i];

		if (!rival->is_wanted)
			note_left_out(query, id, &rival->shared, "a better fit is the variant ",
				      rival->stored.id.text);
	}
	note_left_out(query, id, &unfit, "no BOLTed file that lbrd has is a fit; ",
		      "'lbrctl add' the one that ran, and give each variant's hosts a label");
	drop_empty_builds(query);
	return 0;
}

/* One binary */

/* Only its file can tell whether @id is the build-id of a BOLTed binary, so this looks for one. */
static int find_family(struct query *query, const struct id *id, struct family *family,
		       struct diag *diag)
{
	int ret = read_family(store_of(query), id, family, diag);

	if (ret < 0 || !family->bare.has_traces || family->bare.files[STORE_CODE].bytes ||
	    family->variants.count)
		return ret;
	ret = search_for_code(&query->requester, id, diag);
	return ret < 0 ? ret : read_family(store_of(query), id, family, diag);
}

static int add_binary(struct query *query, const struct id *id, struct diag *diag)
{
	struct family family = { 0 };
	bool is_bolted;
	int ret;

	if (id_is_variant(id))
		return add_variants(query, id, diag);
	ret = find_family(query, id, &family, diag);
	is_bolted = !family.bare.files[STORE_CODE].bytes && family.variants.count;
	vec_free(&family.variants);
	if (ret < 0)
		return ret;
	if (is_bolted)
		return add_variants(query, id, diag);
	ret = add_build(query, &family.bare, true, false, diag);
	drop_empty_builds(query);
	return ret;
}

static int note_unused_variants(struct query *query, const struct id *bolted, struct diag *diag)
{
	struct family family = { 0 };
	int ret = read_family(store_of(query), bolted, &family, diag);

	vec_foreach (variant, &family.variants)
		if (variant->has_traces || family.bare.has_traces)
			writer_printf(
				&query->notes,
				"left out the BOLTed variant %s (%s): translated and direct profiles do not mix\n",
				name_of(variant), variant->id.text);
	vec_free(&family.variants);
	return ret;
}

static int add_binary_or_its_variants(struct query *query, const struct id *id, struct diag *diag)
{
	const struct format *format = query->options.export.format;
	struct id bolted = id_across_bolt(id);
	int ret = add_binary(query, id, diag);

	/* These formats would speak of the variants' code, not of the original's. */
	if (ret < 0 || id_is_variant(id) || format->is_raw || format->skips_bat)
		return ret;
	if (query->builds.count)
		return note_unused_variants(query, &bolted, diag);
	return *query->left_out.text ? 0 : add_variants(query, &bolted, diag);
}

static int explain_no_traces(struct query *query, const struct id *id, struct diag *diag)
{
	struct store_binary binary;
	int ret = store_find_binary(store_of(query), id, &binary, diag);

	if (*query->left_out.text)
		return diag_fail(diag, -ERANGE, "nothing to export: %s", query->left_out.text);
	if (ret == -ENOENT)
		return diag_fail(diag, ret, "lbrd has no traces of binary %s; see 'lbrctl list'",
				 id->text);
	if (ret < 0)
		return ret;
	return diag_fail(diag, -ENODATA, "%s has no traces%s; see 'lbrctl list %s'",
			 name_of(&binary), binary.has_traces ? " in this selection" : "", id->text);
}

static int find_only_binary(struct query *query, struct id *out, struct diag *diag)
{
	struct store_selection selection = selection_for_store(&query->options.selection, NULL);
	struct store_series_list list = { 0 };
	int ret = store_list_series(store_of(query), &selection, &list, diag);

	if (ret < 0)
		goto out;
	if (!list.count)
		ret = diag_fail(diag, -ENODATA, "no binary has traces in this selection");
	else if (!id_equal(&list.items[0].key.binary, &list.items[list.count - 1].key.binary))
		ret = diag_fail(diag, -ENOTUNIQ,
				"several binaries have traces in this selection; "
				"name one of those that 'lbrctl list' shows");
	else
		*out = list.items[0].key.binary;
out:
	store_series_list_free(&list);
	return ret;
}

/* Onto another build */

/* A vec. */
VEC_STRUCT(id_list, struct id);

/* Adds the build-ids of BOLT's inputs among, or behind, the binaries that are called @name. */
static int list_originals(struct store *store, const char *name, struct id_list *ids,
			  struct diag *diag)
{
	struct store_binary_list named = { 0 };
	int ret = *name ? store_list_binaries(store, STORE_MATCH_NAME, name, &named, diag) : 0;

	vec_foreach (binary, &named)
		if (vec_push(ids, id_is_variant(&binary->id) ? id_across_bolt(&binary->id)
							     : binary->id) < 0)
			ret = diag_nomem(diag);
	vec_free(&named);
	return ret;
}

/* Adds each of the @originals once, with its variants: on the new build, translated and direct
 * profiles are of one kind. */
static int add_releases(struct query *query, struct id_list *originals, struct diag *diag)
{
	vec_sort(originals, id_compare);
	vec_foreach (id, originals) {
		struct id bolted = id_across_bolt(id);
		int ret;

		if (id != originals->items && id_equal(id, id - 1))
			continue;
		ret = add_binary(query, id, diag);
		if (ret < 0)
			return ret;
		ret = add_variants(query, &bolted, diag);
		if (ret < 0)
			return ret;
	}
	return 0;
}

static void drop_other_architectures(struct query *query)
{
	const struct arch *arch = query->request.onto->image->arch;

	vec_foreach (build, &query->builds) {
		if (!build->binary || build->binary->image->arch == arch)
			continue;
		writer_printf(&query->notes, "left out %s (%s): it is for %s\n",
			      name_of(&build->stored), build->stored.id.text,
			      build->binary->image->arch->name);
		trace_set_free(&build->traces);
	}
	drop_empty_builds(query);
}

static int add_earlier_builds(struct query *query, const struct store_binary *target,
			      struct diag *diag)
{
	struct id_list ids = { 0 };
	int ret = list_originals(store_of(query), target->name, &ids, diag);

	if (ret < 0)
		goto out;
	ret = list_originals(store_of(query), target->soname, &ids, diag);
	if (ret < 0)
		goto out;
	ret = add_releases(query, &ids, diag);
	if (ret < 0)
		goto out;
	drop_other_architectures(query);
	if (!query->builds.count)
		ret = diag_fail(
			diag, -ENODATA, "no build named %s has traces in this selection%s%s",
			name_of(target), *query->left_out.text ? "; " : "", query->left_out.text);
out:
	vec_free(&ids);
	return ret;
}

static int open_target(struct query *query, struct store_binary *target, struct diag *diag)
{
	int ret = selection_find_binary(store_of(query), query->options.onto, &target->id, diag);

	if (ret < 0)
		return ret;
	return search_and_open(&query->requester, target, &query->request.onto, diag);
}

static int open_original(struct query *query, struct build *build, struct diag *diag)
{
	struct store_binary original = { .id = id_across_bolt(&build->stored.id) };
	int ret = search_and_open(&query->requester, &original, &build->original, diag);

	return ret < 0 ? diag_wrap(diag, ret, "%s is BOLTed, and its profile needs the original",
				   name_of(&build->stored))
		       : 0;
}

/* The result */

static int add_source(struct query *query, struct build *build, struct diag *diag)
{
	struct store_totals used = build->own;
	int ret = 0;

	if (query->request.onto && id_is_variant(&build->stored.id))
		ret = open_original(query, build, diag);
	if (ret < 0)
		return ret;
	store_totals_add(&used, &build->shared);
	store_totals_add(&query->totals, &used);
	writer_printf(&query->notes, "%s (%s): %" PRIu64 " %s from %s to %s",
		      *build->stored.name ? build->stored.name : "no file", build->stored.id.text,
		      used.batches, batches_word(&used), when_format(used.since).text,
		      when_format(used.until).text);
	if (build->shared.segments)
		writer_printf(&query->notes,
			      ", %" PRIu64 " of them sent under the bare build-id and found to fit",
			      build->shared.batches);
	writer_text(&query->notes, "\n");
	ret = vec_push(&query->sources, (struct export_source){ .name = name_of(&build->stored),
								.id = build->stored.id,
								.binary = build->binary,
								.original = build->original,
								.traces = &build->traces });
	return ret < 0 || query->notes.error ? diag_nomem(diag) : 0;
}

static int add_builds(struct query *query, struct diag *diag)
{
	const struct options *options = &query->options;
	struct store_binary target = { 0 };
	struct id id;
	int ret = options->onto ? open_target(query, &target, diag) : 0;

	if (ret < 0)
		return diag_wrap(diag, ret, "onto");
	if (options->onto && !options->binary)
		return add_earlier_builds(query, &target, diag);
	if (options->binary)
		ret = selection_find_binary(store_of(query), options->binary, &id, diag);
	else
		ret = find_only_binary(query, &id, diag);
	if (ret < 0)
		return ret;
	ret = add_binary_or_its_variants(query, &id, diag);
	if (ret < 0)
		return ret;
	return query->builds.count ? 0 : explain_no_traces(query, &id, diag);
}

int query_gather(struct query *query, struct diag *diag)
{
	int ret = add_builds(query, diag);

	if (ret < 0)
		return ret;
	vec_foreach (build, &query->builds) {
		ret = add_source(query, build, diag);
		if (ret < 0)
			return ret;
	}
	query->request.options = query->options.export;
	query->request.sources = query->sources.items;
	query->request.source_count = query->sources.count;
	return 0;
}

int query_prepare(struct query *query, struct diag *diag)
{
	int ret = query->request.source_count ? 0 : query_gather(query, diag);

	if (ret < 0)
		return ret;
	return export_cache_acquire(query->requester.daemon->export_cache, &query->request,
				    &query->job, &query->cached, diag);
}

void query_close(struct query *query)
{
	export_cache_release(query->cached);
	drop_builds_from(query, 0);
	analysis_cache_release(query->requester.daemon->cache, query->request.onto);
	vec_free(&query->builds);
	vec_free(&query->sources);
	writer_free(&query->notes);
}
