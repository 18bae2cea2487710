/* binary.c - one binary: whether its profile will do, its hot functions, its downloads. */
#include <inttypes.h>

#include "base/url.h"
#include "formats/formats.h"
#include "pages/page.h"
#include "views/figure.h"
#include "views/top.h"

enum {
	MORE_FUNCTIONS_FACTOR = 10
};

/* What is known of a binary's profile. */
struct subject {
	struct page *page;
	const char *id; /* of the file, which for a bare build-id is a variant */
	const struct export_job *job;
	const struct writer *heat;
	struct top top;
};

/* The verdict */

static void write_card(struct writer *out, const char *mood, const char *name, const char *value)
{
	markup(out, "<div class='card %s'><h2>%s</h2><strong>%s</strong><p>", mood, name, value);
}

static void write_verdict(struct writer *out, const struct export_job *job)
{
	double misfit = fit_misfit_percent(&job->fit);

	if (misfit > export_options_default().max_misfit_percent) {
		write_card(out, "bad", "Profile", "Does not fit");
		markup(out, "Was it taken on another build?");
	} else if (job->density >= DENSITY_ADVISED) {
		write_card(out, "good", "Profile", "Ready for BOLT");
		markup(out, "There is enough, and it fits.");
	} else if (job->density > 0) {
		write_card(out, "poor", "Profile", "Needs more data");
		markup(out, "About %.1f times as much.", DENSITY_ADVISED / job->density);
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
	write_card(out, "", "Density", figure_count(job->density).text);
	markup(out, "BOLT advises %g</div>", DENSITY_ADVISED);
	write_card(out, "", job->kind == TRACE_SAMPLES ? "Samples" : "Branches",
		   figure_count(job->fit.total).text);
	markup(out, "in %zu functions</div>", job->profile.functions.count);
	write_card(out, "", "Batches", figure_count((double)binary->totals.batches).text);
	markup(out, "%s", binary->series.count ? "up to " : "sent under this id");
	if (binary->series.count)
		page_time(subject->page, binary->totals.last_time);
	markup(out, "</div></div>\n");
}

/* Hot functions */

static struct writer *link_to_self(const struct subject *subject, enum measure sort)
{
	struct writer *url = page_link(subject->page, "/binaries/", subject->id, "", NULL);

	if (sort != MEASURE_BYTES && sort != MEASURE_SAMPLES)
		url_add_parameter(url, "sort", measure_names[sort]);
	return url;
}

static void write_heading(const struct subject *subject, enum measure measure)
{
	struct page *page = subject->page;

	link_to_self(subject, measure);
	if (measure == subject->top.measure)
		markup(page->out, "<th class='n sorted'>%s", measure_names[measure]);
	else if (page->is_report)
		markup(page->out, "<th class='n'>%s", measure_names[measure]);
	else
		markup(page->out, "<th class='n'><a href='%s'>%s</a>", page_href(page),
		       measure_names[measure]);
}

static void write_function(const struct subject *subject, const struct top_row *row)
{
	const struct top *top = &subject->top;
	struct page *page = subject->page;
	uint64_t highest = top->rows.items->rank_value;
	struct demangle_buffer name;

	markup(page->out, "<tr><td class='wide'><a class='name' href='");
	if (page->is_report)
		markup(page->out, "#%s-%" PRIx64, subject->id, row->function->address);
	else
		markup(page->out, "%s",
		       page_function_href(page, subject->id, row->function->address));
	function_title(row->function, DEMANGLE_FULL, &name);
	markup(page->out, "' title='%s'>%s</a><td>", name.text, name.text);
	page_bar(page, (double)row->rank_value / (double)highest,
		 heat_grade(row->rank_value, highest));
	markup(page->out, "<td class='n'><b>%s</b>",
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

	markup(page->out,
	       "<section><h2>Hot functions <small>by %s</small></h2>"
	       "<table><tr><th>Function<th><th class='n'>Share",
	       top_unit(&subject->top));
	for (enum measure each = 0; each < MEASURE_COUNT; each++)
		if (top_has(&subject->top, each))
			write_heading(subject, each);
	markup(page->out, "<th class='n'>Size\n");
	for (size_t i = 0; i < count; i++)
		write_function(subject, &subject->top.rows.items[i]);
	markup(page->out, "</table>");
	if (count < subject->top.rows.count && !page->is_report) {
		url_add_parameter(link_to_self(subject, subject->top.measure), "limit", "");
		writer_printf(&page->url, "%zu", count * MORE_FUNCTIONS_FACTOR);
		markup(page->out, "<p class='more'><a href='%s'>More of the %zu</a></p>",
		       page_href(page), subject->top.rows.count);
	}
	markup(page->out, "</section>\n");
}

/* A report has the code of the functions that it lists. */
static int write_codes(const struct subject *subject)
{
	struct page *page = subject->page;
	struct demangle_buffer name;
	struct diag diag;
	int ret = 0;

	markup(page->out, "<section><h2>Code</h2>\n");
	for (size_t i = 0; ret == 0 && i < rows_shown(subject); i++) {
		const struct function *function = subject->top.rows.items[i].function;
		struct code code = { 0 };

		ret = code_make(&code, &subject->job->request, function, &diag);
		if (ret == 0) {
			markup(page->out,
			       "<details class='function'><summary class='name'>%s</summary>"
			       "<p class='quiet' id='%s-%" PRIx64 "'>%s</p>",
			       function_title(function, DEMANGLE_FULL, &name), subject->id,
			       function->address, code_summarize(&code).text);
			page_code(page, subject->id, &code);
			markup(page->out, "</details>\n");
		}
		code_free(&code);
	}
	markup(page->out, "</section>\n");
	return ret;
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
	struct diag diag;
	int ret = top_make(&subject->top, job,
			   job->kind == TRACE_SAMPLES ? MEASURE_BYTES : page->options->sort, &diag);

	if (ret < 0)
		return ret;
	write_cards(subject, binary);
	writer_append(page->out, subject->heat);
	write_functions(subject);
	page_ingest(page, binary);
	if (page->is_report)
		return write_codes(subject);
	write_downloads(subject);
	return 0;
}

int page_binary(struct page *page, const struct page_binary *binary, const struct export_job *job,
		const struct writer *heat, const char *problem)
{
	struct subject subject = { .page = page, .job = job, .heat = heat };
	int ret;

	markup(page->out, "<div class='title' id='%s'><div><h1>%s ", binary->id->text,
	       page_binary_name(binary));
	page_badge(page, binary);
	markup(page->out, "</h1><code class='quiet'>%s</code></div>", binary->id->text);
	page_selection(page, "/binaries/", binary->id->text);
	markup(page->out, "</div>\n");
	if (!job) {
		page_problem(page->out, "No profile to show", problem);
		page_ingest(page, binary);
		return 0;
	}
	subject.id = job->request.sources->id.text;
	ret = write_profile(&subject, binary);
	top_free(&subject.top);
	return ret;
}
