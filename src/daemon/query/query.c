#include "daemon/query/query.h"

#include "base/when.h"
#include "daemon/files/analysis_cache.h"
#include "daemon/files/search.h"
#include "export/own_code.h"

enum {
	/* Of a program's builds, only so many of the newest stay in the cache after an export. */
	CACHED_BUILDS = 16
};

static struct store *store_of(const struct query *query)
{
	return query->requester.daemon->store;
}

/* One build */

static int explain_no_traces(struct query *query, const struct id *id, struct diag *diag)
{
	struct store_binary binary;
	int ret = store_find_binary(store_of(query), id, &binary, diag);

	if (ret == -ENOENT)
		return diag_fail(diag, ret, "lbrd has no traces of binary %s; see 'lbrctl list'",
				 id->text);
	if (ret < 0)
		return ret;
	return diag_fail(diag, -ENODATA, "%s has no traces%s; see 'lbrctl list %s'",
			 selection_name_of(&binary), binary.has_traces ? " in this selection" : "",
			 id->text);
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

static void describe_source(struct query *query, const struct export_source *source)
{
	struct batch_span span = { 0 };

	vec_foreach (series, &source->series)
		batch_span_add(&span, &series->span);
	if (!source->problem)
		batch_span_add(&query->span, &span);
	writer_printf(&query->notes, "%s%s (%s): %" PRIu64 " batch%s from %s to %s%s%s\n",
		      source->problem ? "left out " : "", source->name, source->id.text,
		      span.batches, plural_es(span.batches), when_format(span.first_time).text,
		      when_format(span.last_time).text, source->problem ? ": " : "",
		      source->problem ? source->problem : "");
}

static int gather_build(struct query *query, const char *name, struct diag *diag)
{
	const struct export_source *first;
	struct id id;
	int ret = name ? history_find_binary(store_of(query), &query->options, name, &id, diag)
		       : find_only_binary(query, &id, diag);

	if (ret < 0)
		return ret;
	ret = release_open(&query->release, &id, diag);
	if (ret < 0)
		return ret;
	if (!query->release.sources.count)
		return explain_no_traces(query, &id, diag);
	first = query->release.sources.items;
	if (first->problem && first->error)
		return diag_fail(diag, first->error, "%s", first->problem);
	if (first->problem)
		return diag_fail(diag, -ERANGE, "nothing to export: the traces of %s: %s",
				 id_bare(&first->id).text, first->problem);
	vec_foreach (source, &query->release.sources)
		describe_source(query, source);
	query->request.sources = query->release.sources.items;
	query->request.source_count = query->release.sources.count;
	return query->notes.error ? diag_nomem(diag) : 0;
}

/* All builds of a program */

/* The binary with the compiler's own code of the open release; NULL if none of it is usable. */
static const struct binary *find_plain_binary(const struct release *release, struct id *id)
{
	vec_foreach (source, &release->sources) {
		const struct binary *binary =
			source->binary && source->binary->bat ? source->original : source->binary;

		*id = binary == source->binary ? source->id : id_across_bolt(&source->id);
		if (binary && !source->problem)
			return binary;
	}
	return NULL;
}

/* Leaves the open release out if it only shares a name with the build that the export is for. */
static int check_program(struct query *query, const struct history_build *build, struct diag *diag)
{
	const struct binary *wanted = query->request.onto ? query->request.onto : query->newest;
	struct store_binary stored = { 0 };
	const struct binary *binary = find_plain_binary(&query->release, &stored.id);
	double percent;

	if (!binary || query->options.export.min_match_percent <= 0)
		return 0;
	if (!wanted)
		return search_and_open(&query->requester, &stored, &query->newest, diag);
	if (build->is_declared || binary->image->arch != wanted->image->arch)
		return 0;
	if (own_code_match(binary, wanted, &percent) < 0)
		return diag_nomem(diag);
	if (percent >= OWN_CODE_MIN_PERCENT)
		return 0;
	diag_set(&query->other_program,
		 "%s is another program: only %.0f%% of its own code matches; if it is the same "
		 "one, say so with 'lbrctl add --program'",
		 build->name, percent);
	vec_foreach (source, &query->release.sources) {
		source->problem = query->other_program.text;
		source->error = 0;
	}
	return 0;
}

static void keep_out_of_cache(struct query *query)
{
	struct analysis_cache *cache = query->requester.daemon->cache;

	vec_foreach (source, &query->release.sources) {
		analysis_cache_mark_passing(cache, source->binary);
		analysis_cache_mark_passing(cache, source->original);
	}
}

static int open_build(void *context, size_t index, struct source_list *out, struct diag *diag)
{
	struct query *query = context;
	const struct history_build *build = &query->history.builds.items[index];
	int ret = release_open(&query->release, &build->id, diag);

	*out = (struct source_list){ query->release.sources.items, query->release.sources.count };
	if (index >= CACHED_BUILDS)
		keep_out_of_cache(query);
	return ret < 0 ? ret : check_program(query, build, diag);
}

static void close_build(void *context)
{
	release_close(&((struct query *)context)->release);
}

/* Adds the builds that share a file name or SONAME with @target. */
static int add_namesakes(struct query *query, const struct store_binary *target, struct diag *diag)
{
	struct store_name_list names = { 0 };
	int ret = store_list_names(store_of(query), &target->id, &names, diag);

	for (size_t i = 0; ret == 0 && i < names.count; i++)
		ret = history_add(&query->history, store_of(query), names.items[i].text, diag);
	vec_free(&names);
	return ret;
}

/* Without a @name, the program is that of @target. */
static int gather_program(struct query *query, const char *name, const struct store_binary *target,
			  struct diag *diag)
{
	struct history *history = &query->history;
	int ret;

	if (!name && *target->program)
		name = target->program;
	ret = name ? history_add(history, store_of(query), name, diag)
		   : add_namesakes(query, target, diag);
	if (ret < 0)
		return ret;
	ret = history_list(history, store_of(query), &query->options, diag);
	if (ret < 0)
		return ret;
	if (!history->builds.count)
		return diag_fail(diag, -ENODATA,
				 "no build named %s has traces in this selection; "
				 "--program names another program",
				 name ? name : selection_name_of(target));
	query->request.sources = history->sources.items;
	query->request.source_count = history->sources.count;
	query->request.reader =
		(struct build_reader){ open_build, close_build, query, history->stamp };
	return 0;
}

static int open_target(struct query *query, struct store_binary *target, struct diag *diag)
{
	int ret = selection_find_binary(store_of(query), query->options.onto, &target->id, diag);

	if (ret < 0)
		return ret;
	return search_and_open(&query->requester, target, &query->request.onto, diag);
}

int query_gather(struct query *query, struct diag *diag)
{
	const struct options *options = &query->options;
	struct store_binary target = { 0 };
	int ret;

	if (options->binary && options->program)
		return diag_fail(diag, -EINVAL, "name either a binary or a program, not both");
	query->release = (struct release){ .requester = &query->requester, .options = options };
	query->request.options = options->export;
	ret = options->onto ? open_target(query, &target, diag) : 0;
	if (ret < 0)
		return diag_wrap(diag, ret, "onto");
	if (!options->binary &&
	    (options->onto || (options->program && options->export.format->take)))
		return gather_program(query, options->program, &target, diag);
	ret = gather_build(query, options->binary ? options->binary : options->program, diag);
	/* A compiler's profile holds no offsets, so the name of several builds means them all. */
	if (ret == -ENOTUNIQ && options->binary && options->export.format->take)
		return gather_program(query, options->binary, &target, diag);
	return ret;
}

int query_prepare(struct query *query, struct diag *diag)
{
	int ret = query->request.source_count ? 0 : query_gather(query, diag);

	if (ret < 0)
		return ret;
	ret = export_cache_acquire(query->requester.daemon->export_cache, &query->request,
				   &query->job, &query->cached, diag);
	if (ret == 0)
		query->span = query->job.span;
	return ret;
}

void query_close(struct query *query)
{
	export_cache_release(query->cached);
	release_close(&query->release);
	history_free(&query->history);
	analysis_cache_release(query->requester.daemon->cache, query->request.onto);
	analysis_cache_release(query->requester.daemon->cache, query->newest);
	writer_free(&query->notes);
}
