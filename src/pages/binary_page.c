#include "pages/binary_page.h"

#include "base/url.h"
#include "pages/chart.h"
#include "pages/downloads.h"
#include "pages/form.h"
#include "pages/function_page.h"
#include "pages/profile_summary.h"
#include "views/heatmap.h"
#include "views/top.h"

enum {
	MORE_FUNCTIONS_FACTOR = 10,
	MAX_SERIES_SHOWN = 50,
};

/* What is known of a binary's profile. */
struct subject {
	struct page *page;
	const char *id;
	const struct export_job *job;
	const struct heat_section *heat;
	struct top top;
	struct titles titles; /* of the rows that are shown */
};

/* @request narrowed to one of its sources. */
static struct export_request request_for(const struct export_request *request,
					 const struct export_source *source)
{
	struct export_request narrow = *request;

	narrow.sources = source;
	narrow.source_count = 1;
	narrow.options.format = &view_of_code;
	return narrow;
}

/* The file that @function is in. A profile may have the functions of several variants. */
static const struct export_source *source_of(const struct subject *subject,
					     const struct function *function)
{
	const struct export_request *request = &subject->job->request;

	for (size_t i = 0; i < request->source_count; i++) {
		const struct binary *binary = request->sources[i].binary;

		if (binary && (uintptr_t)function - (uintptr_t)binary->functions.items <
				      binary->functions.count * sizeof(*function))
			return &request->sources[i];
	}
	return request->sources;
}

/* The heat map */

static void write_heatmap_tables(struct writer *out, const struct heatmap *map)
{
	markup(out, "<div class='pair'><table><tr><th>Working set");
	for (size_t i = 0; i < HEATMAP_SHARES; i++)
		markup(out, "<th class='n'>%g%%", heatmap_shares[i]);
	vec_foreach (set, &map->sets) {
		markup(out, "\n<tr><td>%s", set->name);
		for (size_t i = 0; i < HEATMAP_SHARES; i++)
			markup(out, "<td class='n'>%" PRIu64, set->units[i]);
	}
	markup(out, "</table>\n<table>");
	if (map->binary)
		markup(out,
		       "<tr><th>Section<th class='n'>Hotness<th class='n'>Used<th class='n'>Size");
	vec_foreach (section, &map->sections)
		if (section->count > 0)
			markup(out,
			       "\n<tr><td class='wide name'>%s<td class='n'>%s<td class='n'>%s"
			       "<td class='n quiet'>%s",
			       section->name, figure_share(section->count, map->total).text,
			       figure_share(section->buckets_run, section->buckets_spanned).text,
			       figure_bytes((double)(section->end - section->begin)).text);
	markup(out, "</table></div>");
}

void binary_page_draw_heatmap(struct heat_section *heat, const struct export_request *request)
{
	struct export_request first = request_for(request, request->sources);
	const struct id *id = &request->sources->id;
	struct writer *out = &heat->text;
	struct heatmap map = { 0 };
	struct diag diag;
	int ret = heatmap_make(&map, &first, 0, &diag);

	if (ret == 0) {
		markup(out, "<section><h2>Heat map <small>by %s", heatmap_unit(&map));
		if (export_usable_sources(request) > 1 || !id_equal(id, heat->subject))
			markup(out, ", of %s %s alone",
			       id_is_variant(id) ? "the BOLTed file" : "the original",
			       id_short(id).text);
		markup(out, "</small></h2>");
		heat->mapped = *id;
		ret = heatmap_write_svg(&map, false, out);
		write_heatmap_tables(out, &map);
		markup(out, "</section>\n");
	}
	if (ret == -ENOMEM)
		out->error = ret;
	else if (ret < 0)
		page_problem(out, "No heat map", diag.text);
	heatmap_free(&map);
}

/* What came in */

static void write_labels(struct page *page, const char *id, const char *text)
{
	struct labels labels = labels_from_stored(text);
	struct label label;

	for (size_t position = 0; labels_next(&labels, &position, &label);) {
		if (page->is_report)
			markup(page->out, "<span class='chip'>%s=%s</span>", label.key,
			       label.value);
		else
			markup(page->out, "<a class='chip' href='%s'>%s=%s</a>",
			       page_label_href(page, id, &label), label.key, label.value);
	}
	if (!*text)
		markup(page->out, "<span class='quiet'>none</span>");
}

static void write_kind(struct page *page, const char *id, const struct trace_key *key)
{
	struct options own = *page->options;
	const struct options *options = page->options;
	const char *words = trace_kind_name(key->kind);

	if (trace_kind_is_auxiliary(key->kind) || page->is_report) {
		markup(page->out, "%s %s", words, key->event);
		return;
	}
	own.export.branches = key->kind == TRACE_BRANCHES;
	own.export.samples = key->kind == TRACE_SAMPLES;
	own.export.event = *key->event ? key->event : NULL;
	page->options = &own;
	page_link(page, "/binaries/", id, "", NULL);
	page->options = options;
	markup(page->out, "<a href='%s'>%s %s</a>", page_href(page), words, key->event);
}

static void write_ingest_of(struct page *page, const struct page_binary *binary, bool is_relative)
{
	struct writer *out = page->out;

	if (!binary->series.count)
		return;
	markup(out, "<section><h2>Ingest");
	if (is_relative)
		markup(out, " <small>%s %s</small>",
		       binary->is_bare ? "under the bare build-id" : "of the BOLTed variant",
		       id_short(binary->id).text);
	markup(out, "</h2>");
	chart_write(page, &binary->timeline, &binary->timeline, false);
	markup(out,
	       "<table class='list'><tr><th class='wide'>Labels<th>Kind<th class='n'>Batches<th class='n'>Counts"
	       "<th class='n'>Last batch");
	for (size_t i = 0; i < MIN(binary->series.count, MAX_SERIES_SHOWN); i++) {
		const struct page_series *series = &binary->series.items[i];

		markup(out, "\n<tr><td class='wide'><p class='chips'>");
		write_labels(page, binary->id->text, series->labels);
		markup(out, "</p><td>");
		write_kind(page, binary->id->text, series->key);
		page_totals_cells(page, &series->totals);
	}
	page_end_table(page, MAX_SERIES_SHOWN, binary->series.count);
}

static void write_ingest(struct page *page, const struct page_binary *binary)
{
	write_ingest_of(page, binary, false);
	for (size_t i = 0; i < binary->relative_count; i++)
		write_ingest_of(page, &binary->relatives[i], true);
}

/* Hot functions */

static struct writer *link_to_self(const struct subject *subject, enum measure sort)
{
	struct writer *url = page_link(subject->page, "/binaries/", subject->id, "", NULL);

	if (sort != MEASURE_BYTES && sort != MEASURE_SAMPLES)
		url_add_parameter(url, "sort", measure_names[sort]);
	if (subject->page->options->search)
		url_add_parameter(url, "search", subject->page->options->search);
	return url;
}

static void write_heading(const struct subject *subject, enum measure measure)
{
	struct page *page = subject->page;

	link_to_self(subject, measure);
	if (measure == MEASURE_CALLS && subject->top.is_sampled)
		markup(page->out, "<th class='n quiet'>inferred calls");
	else if (measure == subject->top.measure)
		markup(page->out, "<th class='n sorted'>%s", measure_names[measure]);
	else if (page->is_report)
		markup(page->out, "<th class='n'>%s", measure_names[measure]);
	else
		markup(page->out, "<th class='n'><a href='%s#functions'>%s</a>", page_href(page),
		       measure_names[measure]);
}

static void write_function(const struct subject *subject, const struct top_row *row)
{
	const struct top *top = &subject->top;
	struct page *page = subject->page;
	const char *id = source_of(subject, row->function)->id.text;
	uint64_t highest = top->rows.items->rank_value;

	markup(page->out, "<tr><td class='wide'><a class='name' href='");
	if (page->is_report)
		markup(page->out, "#%s-%" PRIx64, id, row->function->address);
	else
		markup(page->out, "%s", page_function_href(page, id, row->function->address));
	markup(page->out,
	       "'>%s</a><td class='extra'><svg class='bar' aria-hidden='true'>"
	       "<rect class='h%u' width='%.1f%%' height='100%%' rx='2'/></svg><td class='n'><b>%s</b>",
	       subject->titles.items[row - top->rows.items].text,
	       heat_grade(row->rank_value, highest),
	       100 * ((double)row->rank_value / (double)highest),
	       figure_share((double)row->rank_value, top->totals[top->measure]).text);
	for (enum measure each = 0; each < MEASURE_COUNT; each++)
		if (top_has(top, each))
			markup(page->out, "<td class='n'>%s",
			       figure_count((double)row->values[each]).text);
	markup(page->out, "<td class='n quiet'>%s\n", figure_bytes((double)top_row_size(row)).text);
}

static size_t rows_shown(const struct subject *subject)
{
	return MIN(subject->top.rows.count, subject->page->options->limit);
}

static void write_functions(const struct subject *subject)
{
	struct page *page = subject->page;
	size_t count = rows_shown(subject);

	page_begin_section(page, "functions");
	markup(page->out, "<div class='head'><h2>Hot functions <small>by %s",
	       top_unit(&subject->top));
	if (subject->top.inferred_percent > 0 && !subject->top.is_sampled)
		markup(page->out, "; %s of the counts are inferred from plain samples",
		       figure_share(subject->top.inferred_percent, 100).text);
	if (subject->job->is_scaled)
		markup(page->out, "; %s", FIGURE_SCALED_NOTE);
	markup(page->out, "</small></h2>");
	form_search(page, subject->id, "");
	markup(page->out,
	       "</div><table class='list'><tr><th class='wide'>Function<th class='extra'>"
	       "<th class='n'>Share");
	for (enum measure each = 0; each < MEASURE_COUNT; each++)
		if (top_has(&subject->top, each))
			write_heading(subject, each);
	markup(page->out, "<th class='n'>Size\n");
	for (size_t i = 0; i < count; i++)
		write_function(subject, &subject->top.rows.items[i]);
	markup(page->out, "</table>");
	if (!count && subject->top.is_searched)
		markup(page->out, "<p class='more'>No function with such a name ran.</p>");
	if (count < subject->top.rows.count && !page->is_report) {
		url_add_parameter(link_to_self(subject, subject->top.measure), "limit", "");
		writer_printf(&page->url, "%zu", count * MORE_FUNCTIONS_FACTOR);
		markup(page->out, "<p class='more'><a href='%s#functions'>More of the %zu</a></p>",
		       page_href(page), subject->top.rows.count);
	}
	markup(page->out, "</section>\n");
}

static int write_code(const struct subject *subject, const struct title *title)
{
	const struct function *function = title->function;
	struct demangle_buffer name;
	struct export_request request =
		request_for(&subject->job->request, source_of(subject, function));
	const char *id = request.sources->id.text;
	struct page *page = subject->page;
	struct annotation code = { 0 };
	struct diag diag;
	int ret = annotate_make(&code, &request, function, &diag);

	if (ret == 0) {
		markup(page->out,
		       "<details class='function'><summary class='name'>%s</summary>"
		       "<p class='quiet' id='%s-%" PRIx64 "'>%s</p>",
		       function_title(function, DEMANGLE_FULL, &name), id, function->address,
		       annotate_summarize(&code).text);
		function_page_write_code(page, id, &code, &subject->titles);
		markup(page->out, "</details>\n");
	}
	annotate_free(&code);
	return ret;
}

/* A report has the code of the functions that it lists. */
static int write_codes(const struct subject *subject)
{
	page_begin_section(subject->page, "code");
	markup(subject->page->out, "<h2>Code</h2>\n");
	vec_foreach (title, &subject->titles)
		if (write_code(subject, title) < 0)
			return -ENOMEM;
	markup(subject->page->out, "</section>\n");
	return 0;
}

/* The page */

static int write_profile(struct subject *subject, const struct page_binary *binary)
{
	const struct export_job *job = subject->job;
	struct page *page = subject->page;
	enum measure sort = export_is_sampled(job) ? MEASURE_BYTES : page->options->sort;
	struct diag diag;

	if (top_make(&subject->top, job, sort, &diag) < 0)
		return -ENOMEM;
	top_search(&subject->top, page->options->search);
	if (top_titles(&subject->top, rows_shown(subject), TITLES_WRAPPED, &subject->titles) < 0)
		return -ENOMEM;
	page_binary_links(page, subject->id);
	profile_summary_write_cards(page, job);
	writer_append(page->out, &subject->heat->text);
	write_functions(subject);
	profile_summary_write_sources(page, job, binary->id);
	write_ingest(page, binary);
	if (page->is_report)
		return write_codes(subject);
	downloads_write(page, binary, job, &subject->heat->mapped);
	return 0;
}

int binary_page_write(struct page *page, const struct page_binary *binary,
		      const struct export_job *job, const struct heat_section *heat,
		      const char *problem)
{
	struct subject subject = { .page = page, .job = job, .heat = heat };
	int ret;

	page->binary_number++;
	markup(page->out, "<div class='title' id='%s'><div><h1>%s ", binary->id->text,
	       page_binary_name(binary));
	page_badge(page, binary);
	markup(page->out, "</h1><code class='quiet'>%s</code><p class='quiet'>%s</p></div>",
	       binary->id->text, page_badge_meaning(binary));
	page_selection(page, "/binaries/", binary->id->text);
	markup(page->out, "</div>\n");
	if (!job) {
		page_problem(page->out, "No profile to show", problem);
		writer_append(page->out, &heat->text);
		write_ingest(page, binary);
		if (!page->is_report)
			downloads_write(page, binary, NULL, &heat->mapped);
		return 0;
	}
	subject.id = binary->id->text;
	ret = write_profile(&subject, binary);
	titles_free(&subject.titles);
	top_free(&subject.top);
	return ret;
}
