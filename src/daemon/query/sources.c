#include "daemon/query/sources.h"

#include <inttypes.h>

#include "base/when.h"
#include "daemon/files/analysis_cache.h"
#include "daemon/files/search.h"

int sources_parse(const struct exchange *exchange, struct source_query *out, struct diag *diag)
{
	int ret = selection_parse(&exchange->request, &out->selection, diag);

	out->binary = exchange->subject;
	out->onto = request_get(&exchange->request, "onto");
	return ret < 0 ? ret : selection_parse_options(&exchange->request, &out->options, diag);
}

static struct store *store_of(const struct sources *sources)
{
	return sources->exchange->daemon->store;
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
static int peek(const struct sources *sources, const struct id *id, struct store_totals *out,
		struct diag *diag)
{
	struct store_selection selection = selection_for_store(&sources->query->selection, id);
	struct store_series_list list = { 0 };
	int ret = store_list_series(store_of(sources), &selection, &list, diag);

	*out = (struct store_totals){ 0 };
	vec_foreach (series, &list)
		store_totals_add(out, &series->totals);
	store_series_list_free(&list);
	return ret;
}

/* Builds */

static void free_build(struct sources *sources, struct build *build)
{
	analysis_cache_release(sources->exchange->daemon->cache, build->binary);
	analysis_cache_release(sources->exchange->daemon->cache, build->original);
	trace_set_free(&build->traces);
}

static void drop_builds_from(struct sources *sources, size_t first)
{
	while (sources->builds.count > first)
		free_build(sources, &sources->builds.items[--sources->builds.count]);
}

static void drop_empty_builds(struct sources *sources)
{
	size_t kept = 0;

	vec_foreach (build, &sources->builds) {
		if (build->traces.count)
			sources->builds.items[kept++] = *build;
		else
			free_build(sources, build);
	}
	sources->builds.count = kept;
}

/* Adds a build with its own traces if it is wanted, and opens it if there are any or if it
 * @competes for shared ones. A variant that cannot be opened does not compete. */
static int add_build(struct sources *sources, const struct store_binary *stored, bool is_wanted,
		     bool competes, struct diag *diag)
{
	const struct source_query *query = sources->query;
	struct store_selection selection = selection_for_store(&query->selection, &stored->id);
	struct build *build;
	int ret = 0;

	if (vec_push(&sources->builds,
		     (struct build){ .stored = *stored, .is_wanted = is_wanted }) < 0)
		return diag_nomem(diag);
	build = &sources->builds.items[sources->builds.count - 1];
	if (is_wanted)
		ret = store_read(store_of(sources), &selection, &build->traces, &build->own, diag);
	if (ret < 0 || (!build->traces.count && !competes))
		return ret;
	ret = search_and_open(&sources->requester, &build->stored, &build->binary, diag);
	if (ret != -ENOPKG && ret != -ENOEXEC)
		return ret;
	if (build->traces.count)
		return query->options.format->binary_is_optional ? 0 : ret;
	if (is_wanted)
		sources->left_out = *diag;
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

/* Adds the variant @id, or all variants of a bare build-id, and its rivals. */
static int try_variants(struct sources *sources, const struct id *id, struct store_totals *unfit,
			struct diag *diag)
{
	struct family family = { 0 };
	struct store_selection selection =
		selection_for_store(&sources->query->selection, &family.bare.id);
	struct store_totals shared = { 0 };
	size_t first = sources->builds.count;
	int ret = read_family(store_of(sources), id, &family, diag);

	/* If a file that is not BOLTed has this build-id too, those traces are its own. */
	if (ret == 0 && family.bare.has_traces && !family.bare.files[STORE_CODE].bytes)
		ret = peek(sources, &family.bare.id, &shared, diag);
	vec_foreach (variant, &family.variants)
		if (ret == 0)
			ret = add_build(sources, variant,
					!id_is_variant(id) || id_equal(id, &variant->id),
					shared.segments > 0, diag);
	*unfit = family.variants.count ? (struct store_totals){ 0 } : shared;
	if (ret == 0 && shared.segments && family.variants.count)
		ret = variants_assign(store_of(sources), &selection, sources->builds.items + first,
				      family.variants.count,
				      sources->query->options.max_misfit_percent, unfit, diag);
	vec_free(&family.variants);
	return ret;
}

static void note_left_out(struct sources *sources, const struct id *id,
			  const struct store_totals *totals, const char *reason, const char *detail)
{
	struct diag note;

	if (!totals->segments)
		return;
	diag_set(&note,
		 "left out %" PRIu64 " %s sent under the bare build-id %s, from %s to %s: %s%s",
		 totals->batches, batches_word(totals), id_bare(id).text,
		 when_format(totals->since).text, when_format(totals->until).text, reason, detail);
	writer_printf(&sources->notes, "%s\n", note.text);
	if (!*sources->left_out.text)
		sources->left_out = note;
}

static int add_variants(struct sources *sources, const struct id *id, struct diag *diag)
{
	struct id bare = id_bare(id);
	size_t first = sources->builds.count;
	struct store_totals unfit;
	int ret = try_variants(sources, id, &unfit, diag);

	if (ret == 0 && unfit.segments)
		ret = search_for_code(&sources->requester, &bare, diag);
	if (ret > 0) {
		drop_builds_from(sources, first);
		ret = try_variants(sources, id, &unfit, diag);
	}
	if (ret < 0)
		return ret;
	for (size_t i = first; i < sources->builds.count; i++) {
		const struct build *rival = &sources->builds.items[i];

		if (!rival->is_wanted)
			note_left_out(sources, id, &rival->shared, "a better fit is the variant ",
				      rival->stored.id.text);
	}
	note_left_out(sources, id, &unfit, "no BOLTed file that lbrd has is a fit; ",
		      "'lbrctl add' the one that ran, and give each variant's hosts a label");
	drop_empty_builds(sources);
	return 0;
}

/* One binary */

static int add_binary(struct sources *sources, const struct id *id, struct diag *diag)
{
	struct family family = { 0 };
	const struct store_file *code = &family.bare.files[STORE_CODE];
	int ret;

	if (id_is_variant(id))
		return add_variants(sources, id, diag);
	ret = read_family(store_of(sources), id, &family, diag);
	/* Only the file can tell whether this is the build-id of a BOLTed binary. */
	if (ret == 0 && family.bare.has_traces && !code->bytes && !family.variants.count &&
	    (ret = search_for_code(&sources->requester, id, diag)) >= 0)
		ret = read_family(store_of(sources), id, &family, diag);
	if (ret == 0 && !code->bytes && family.variants.count)
		ret = add_variants(sources, id, diag);
	else if (ret == 0)
		ret = add_build(sources, &family.bare, true, false, diag);
	vec_free(&family.variants);
	drop_empty_builds(sources);
	return ret;
}

static int note_unused_variants(struct sources *sources, const struct id *bolted, struct diag *diag)
{
	struct family family = { 0 };
	int ret = read_family(store_of(sources), bolted, &family, diag);

	vec_foreach (variant, &family.variants)
		if (variant->has_traces || family.bare.has_traces)
			writer_printf(
				&sources->notes,
				"left out the BOLTed variant %s (%s): translated and direct profiles do not mix\n",
				name_of(variant), variant->id.text);
	vec_free(&family.variants);
	return ret;
}

static int add_binary_or_its_variants(struct sources *sources, const struct id *id,
				      struct diag *diag)
{
	const struct format *format = sources->query->options.format;
	struct id bolted = id_across_bolt(id);
	int ret = add_binary(sources, id, diag);

	/* These formats would speak of the variants' code, not of the original's. */
	if (ret < 0 || id_is_variant(id) || format->is_raw || format->skips_bat)
		return ret;
	if (sources->builds.count)
		return note_unused_variants(sources, &bolted, diag);
	return *sources->left_out.text ? 0 : add_variants(sources, &bolted, diag);
}

static int explain_no_traces(struct sources *sources, const struct id *id, struct diag *diag)
{
	struct store_binary binary;
	int ret = store_find_binary(store_of(sources), id, &binary, diag);

	if (*sources->left_out.text)
		return diag_fail(diag, -ERANGE, "nothing to export: %s", sources->left_out.text);
	if (ret == -ENOENT)
		return diag_fail(diag, ret, "lbrd has no traces of binary %s; see 'lbrctl list'",
				 id->text);
	if (ret < 0)
		return ret;
	return diag_fail(diag, -ENODATA, "%s has no traces%s; see 'lbrctl list %s'",
			 name_of(&binary), binary.has_traces ? " in this selection" : "", id->text);
}

static int add_named(struct sources *sources, const struct id *id, struct diag *diag)
{
	int ret = add_binary_or_its_variants(sources, id, diag);

	return ret < 0 || sources->builds.count ? ret : explain_no_traces(sources, id, diag);
}

static int find_only_binary(struct sources *sources, struct id *out, struct diag *diag)
{
	struct store_selection selection = selection_for_store(&sources->query->selection, NULL);
	struct store_series_list list = { 0 };
	int ret = store_list_series(store_of(sources), &selection, &list, diag);

	if (ret == 0 && !list.count)
		ret = diag_fail(diag, -ENODATA, "no binary has traces in this selection");
	if (ret == 0)
		*out = list.items[0].key.binary;
	if (ret == 0 && !id_equal(out, &list.items[list.count - 1].key.binary))
		ret = diag_fail(
			diag, -ENOTUNIQ,
			"several binaries have traces in this selection; name one of those that 'lbrctl list' shows");
	store_series_list_free(&list);
	return ret;
}

/* Onto another build */

/* A vec. */
struct id_list {
	struct id *items;
	size_t count, capacity;
};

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

/* Once they are on the new build, translated and direct profiles are of one kind. */
static int add_release(struct sources *sources, const struct id *original, struct diag *diag)
{
	struct id bolted = id_across_bolt(original);
	int ret = add_binary(sources, original, diag);

	return ret < 0 ? ret : add_variants(sources, &bolted, diag);
}

static int add_earlier_builds(struct sources *sources, const struct store_binary *target,
			      struct diag *diag)
{
	const struct arch *arch = sources->request.onto->image->arch;
	struct id_list ids = { 0 };
	int ret = list_originals(store_of(sources), target->name, &ids, diag);

	if (ret == 0)
		ret = list_originals(store_of(sources), target->soname, &ids, diag);
	vec_sort(&ids, id_compare);
	vec_foreach (id, &ids)
		if (ret == 0 && (id == ids.items || !id_equal(id, id - 1)))
			ret = add_release(sources, id, diag);
	vec_free(&ids);
	vec_foreach (build, &sources->builds) {
		if (!build->binary || build->binary->image->arch == arch)
			continue;
		writer_printf(&sources->notes, "left out %s (%s): it is for %s\n",
			      name_of(&build->stored), build->stored.id.text,
			      build->binary->image->arch->name);
		trace_set_free(&build->traces);
	}
	drop_empty_builds(sources);
	if (ret < 0 || sources->builds.count)
		return ret;
	return diag_fail(diag, -ENODATA, "no build named %s has traces in this selection%s%s",
			 name_of(target), *sources->left_out.text ? "; " : "",
			 sources->left_out.text);
}

static int open_target(struct sources *sources, struct store_binary *target, struct diag *diag)
{
	int ret = selection_find_binary(store_of(sources), sources->query->onto, &target->id, diag);

	if (ret == 0)
		ret = search_and_open(&sources->requester, target, &sources->request.onto, diag);
	return ret < 0 ? diag_wrap(diag, ret, "onto") : 0;
}

static int open_original(struct sources *sources, struct build *build, struct diag *diag)
{
	struct store_binary original = { .id = id_across_bolt(&build->stored.id) };
	int ret = search_and_open(&sources->requester, &original, &build->original, diag);

	return ret < 0 ? diag_wrap(diag, ret, "%s is BOLTed, and its profile needs the original",
				   name_of(&build->stored))
		       : 0;
}

/* The result */

static int add_source(struct sources *sources, struct build *build, struct diag *diag)
{
	struct store_totals used = build->own;
	int ret = 0;

	if (sources->request.onto && id_is_variant(&build->stored.id))
		ret = open_original(sources, build, diag);
	if (ret < 0)
		return ret;
	store_totals_add(&used, &build->shared);
	store_totals_add(&sources->totals, &used);
	writer_printf(&sources->notes, "%s (%s): %" PRIu64 " %s from %s to %s",
		      *build->stored.name ? build->stored.name : "no file", build->stored.id.text,
		      used.batches, batches_word(&used), when_format(used.since).text,
		      when_format(used.until).text);
	if (build->shared.segments)
		writer_printf(&sources->notes,
			      ", %" PRIu64 " of them sent under the bare build-id and found to fit",
			      build->shared.batches);
	writer_text(&sources->notes, "\n");
	ret = vec_push(&sources->list, (struct export_source){ .name = name_of(&build->stored),
							       .id = build->stored.id,
							       .binary = build->binary,
							       .original = build->original,
							       .traces = &build->traces });
	return ret < 0 || sources->notes.error ? diag_nomem(diag) : 0;
}

static int add_builds(struct sources *sources, struct diag *diag)
{
	const struct source_query *query = sources->query;
	struct store_binary target = { 0 };
	struct id id;
	int ret = query->onto ? open_target(sources, &target, diag) : 0;

	if (ret < 0)
		return ret;
	if (query->onto && !query->binary)
		return add_earlier_builds(sources, &target, diag);
	ret = query->binary ? selection_find_binary(store_of(sources), query->binary, &id, diag)
			    : find_only_binary(sources, &id, diag);
	return ret < 0 ? ret : add_named(sources, &id, diag);
}

int sources_gather(struct sources *sources, struct exchange *exchange,
		   const struct source_query *query, struct diag *diag)
{
	int ret;

	sources->exchange = exchange;
	sources->requester = exchange_requester(exchange);
	sources->query = query;
	ret = add_builds(sources, diag);
	vec_foreach (build, &sources->builds)
		if (ret == 0)
			ret = add_source(sources, build, diag);
	sources->request.options = query->options;
	sources->request.sources = sources->list.items;
	sources->request.source_count = sources->list.count;
	return ret;
}

void sources_free(struct sources *sources)
{
	drop_builds_from(sources, 0);
	if (sources->request.onto)
		analysis_cache_release(sources->exchange->daemon->cache, sources->request.onto);
	vec_free(&sources->builds);
	vec_free(&sources->list);
	writer_free(&sources->notes);
}
