#include "pages/binary_page.h"

#include "base/url.h"
#include "formats/formats.h"
#include "pages/chart.h"
#include "pages/form.h"
#include "pages/function_page.h"
#include "views/heatmap.h"
#include "views/top.h"

enum {
	MORE_FUNCTIONS_FACTOR = 10,
	MAX_SERIES_SHOWN = 50,
};

/* What is known of a binary's profile. */
struct subject {
	struct page *page;
	const char *id; /* of the file, which for a bare build-id is a variant */
	const struct export_job *job;
	const struct writer *heat;
	struct top top;
	struct titles titles; /* of the rows that are shown */
};

/* The verdict */

static void write_card(struct writer *out, const char *grade, const char *name, const char *value)
{
	markup(out, "<div class='card %s'><h2>%s</h2><strong>%s</strong><p>", grade, name, value);
}

static void write_verdict(struct writer *out, const struct export_job *job)
{
	double misfit = fit_misfit_percent(&job->fit);

	if (misfit > options_default().export.max_misfit_percent) {
		write_card(out, "bad", "Profile", "Does not fit");
		markup(out, "Was it taken on another build?");
	} else if (job->readiness.is_ready) {
		write_card(out, "good", "Profile", "Ready for BOLT");
		markup(out, "There is enough, and it fits.");
	} else if (job->readiness.times_more > 1) {
		write_card(out, "poor", "Profile", "Needs more data");
		markup(out, "About %.1f times as much; %s of the work is unseen.",
		       job->readiness.times_more,
		       figure_share(job->readiness.unseen_percent, 100).text);
	} else {
		write_card(out, "poor", "Profile", "Has no runs");
		markup(out, "Branches alone have no density.");
	}
	markup(out, "</div>");
}

static void write_cards(const struct subject *subject, const struct page_binary *binary)
{
	const struct export_job *job = subject->job;
	struct writer *out = subject->page->out;

	markup(out, "<div class='cards'>");
	write_verdict(out, job);
	write_card(out, "", "Fit", figure_share(100 - fit_misfit_percent(&job->fit), 100).text);
	markup(out, "of counts match the code</div>");
	write_card(out, "", "Density", figure_count(job->readiness.density).text);
	markup(out, "BOLT advises %g</div>", DENSITY_ADVISED);
	write_card(out, "", export_is_sampled(job) ? "Samples" : "Branches",
		   figure_count(job->fit.total).text);
	markup(out, "in %zu function%s", job->profile.functions.count,
	       plural(job->profile.functions.count));
	if (job->inferred_percent > 0)
		markup(out, "; %s of the profile is inferred",
		       figure_share(job->inferred_percent, 100).text);
	markup(out, "</div>");
	write_card(out, "", "Batches", figure_count((double)binary->totals.batches).text);
	if (binary->series.count)
		markup(out, "up to %s", page_time(binary->totals.last_time).text);
	else
		markup(out, "sent under this id");
	markup(out, "</div></div>\n");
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

void binary_page_draw_heatmap(struct writer *out, const struct export_request *request)
{
	struct heatmap map = { 0 };
	struct diag diag;
	int ret = heatmap_make(&map, request, 0, &diag);

	if (ret == 0) {
		markup(out, "<section><h2>Heat map <small>by %s</small></h2>", heatmap_unit(&map));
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

static void write_ingest(struct page *page, const struct page_binary *binary)
{
	struct writer *out = page->out;

	if (!binary->series.count)
		return;
	markup(out, "<section><h2>Ingest</h2>");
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
	uint64_t highest = top->rows.items->rank_value;

	markup(page->out, "<tr><td class='wide'><a class='name' href='");
	if (page->is_report)
		markup(page->out, "#%s-%" PRIx64, subject->id, row->function->address);
	else
		markup(page->out, "%s",
		       page_function_href(page, subject->id, row->function->address));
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
	struct page *page = subject->page;
	struct annotation code = { 0 };
	struct diag diag;
	int ret = annotate_make(&code, &subject->job->request, function, &diag);

	if (ret == 0) {
		markup(page->out,
		       "<details class='function'><summary class='name'>%s</summary>"
		       "<p class='quiet' id='%s-%" PRIx64 "'>%s</p>",
		       title->text, subject->id, function->address, annotate_summarize(&code).text);
		function_page_write_code(page, subject->id, &code, &subject->titles);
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

/* Downloads */

static void write_download(const struct subject *subject, const char *view, const char *format)
{
	struct page *page = subject->page;

	url_add_parameter(page_link(page, "/v1/binaries/", subject->id, view, NULL), "format",
			  format);
	markup(page->out, "<a class='chip' href='%s' download='%s.%s'>%s%s</a>", page_href(page),
	       subject->job->request.sources->name, format,
	       strcmp(view, "/heatmap") == 0 ? "heat map " : "", format);
}

/* A format's check may add to the summary, which is not ours to change. */
static bool suits(const struct format *format, const struct export_job *job)
{
	struct export_job trial = *job;
	struct diag diag;
	bool is_suited;

	trial.summary = (struct writer){ 0 };
	is_suited = !format->check || format->check(&trial, &diag) == 0;
	writer_free(&trial.summary);
	return is_suited;
}

static void write_downloads(const struct subject *subject)
{
#define FORMAT_ADDRESS(name) &format_##name,
	static const struct format *const formats[] = { FORMATS(FORMAT_ADDRESS) };
	struct page *page = subject->page;

	markup(page->out, "<section><h2>Downloads</h2><p class='chips'>");
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (suits(formats[i], subject->job))
			write_download(subject, "/profile", formats[i]->name);
	write_download(subject, "/heatmap", "svg");
	write_download(subject, "/heatmap", "csv");
	page_link(page, "/v1/binaries/", subject->id, "/report", NULL);
	markup(page->out, "<a class='chip' href='%s' download='%s.html'>report</a></p></section>\n",
	       page_href(page), subject->job->request.sources->name);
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
	if (top_titles(&subject->top, rows_shown(subject), SIZE_MAX, &subject->titles) < 0)
		return -ENOMEM;
	page_binary_links(page, subject->id);
	write_cards(subject, binary);
	writer_append(page->out, subject->heat);
	write_functions(subject);
	write_ingest(page, binary);
	if (page->is_report)
		return write_codes(subject);
	write_downloads(subject);
	return 0;
}

int binary_page_write(struct page *page, const struct page_binary *binary,
		      const struct export_job *job, const struct writer *heat, const char *problem)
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
		writer_append(page->out, heat);
		write_ingest(page, binary);
		return 0;
	}
	subject.id = job->request.sources->id.text;
	ret = write_profile(&subject, binary);
	titles_free(&subject.titles);
	top_free(&subject.top);
	return ret;
}
