#include "pages/diff_page.h"

#include "pages/form.h"

enum {
	MORE_FUNCTIONS_FACTOR = 10,
	MAX_BUILDS_SUGGESTED = 6,
};

void diff_page_write_head(struct page *page, const char *id, const char *name,
			  const struct page_builds *builds)
{
	page_link(page, "/binaries/", id, "", NULL);
	markup(page->out,
	       "<div class='title'><div><a href='%s'>%s</a><h1>Comparison</h1></div></div>\n",
	       page_href(page), name);
	form_comparison(page, id, builds);
}

static void write_choice(struct page *page, const char *id, const char *name, const char *value,
			 const char *words)
{
	url_add_parameter(page_link(page, "/binaries/", id, "/diff", NULL), name, value);
	markup(page->out, "<a class='chip' href='%s'>%s</a>", page_href(page), words);
}

void diff_page_write_choices(struct page *page, const char *id, const struct page_builds *builds)
{
	markup(page->out,
	       "<section><h2>What is to be compared?</h2><p>Give the side called Before its own "
	       "label, times or binary. It takes the rest from the side called After. If you give "
	       "After only a start, Before is all that came earlier.</p><p class='chips more'>");
	for (size_t i = 0; i < MIN(builds->count, MAX_BUILDS_SUGGESTED); i++)
		write_choice(page, id, "base", builds->items[i].id.text, builds->items[i].title);
	if (!*page->until) {
		write_choice(page, id, "since", "1h", "The last hour and all before it");
		write_choice(page, id, "since", "24h", "The last day and all before it");
	}
	markup(page->out, "</p></section>\n");
}

static void write_side(struct writer *out, const char *title, const struct diff_side *side,
		       const struct selection *selection)
{
	const struct export_job *job = side->job;
	size_t files = export_usable_sources(&job->request);
	struct label label;

	markup(out, "<div><h3>%s</h3><p><b>%s</b>", title, side->source->name);
	if (files > 1)
		markup(out, " and %zu more of its original and BOLTed files", files - 1);
	for (size_t position = 0; labels_next(&selection->labels, &position, &label);)
		markup(out, " <span class='chip'>%s=%s</span>", label.key, label.value);
	markup(out, "</p><p class='quiet'>%" PRIu64 " batch%s from %s", job->span.batches,
	       plural_es(job->span.batches), page_time(job->span.first_time).text);
	markup(out, " to %s", page_time(job->span.last_time).text);
	if (side->top.inferred_percent > 0 && side->top.measure != MEASURE_SAMPLES)
		markup(out, "; %s of the counts are inferred from plain samples",
		       figure_share(side->top.inferred_percent, 100).text);
	markup(out, "</p></div>");
}

static void write_verdict(struct page *page, const struct diff *diff, const struct selection *base)
{
	struct diff_verdict verdict = diff_verdict(diff);

	markup(page->out,
	       "<section class='verdict %s'><strong>%s</strong><p>%s</p><p class='quiet'>%s</p>"
	       "<div class='pair'>",
	       diff_is_different(diff) || diff->doubt ? "poor" : "good", verdict.word,
	       verdict.finding, verdict.basis);
	write_side(page->out, "Before", &diff->sides[0], base);
	write_side(page->out, "After", &diff->sides[1], &page->options->selection);
	markup(page->out, "</div></section>\n");
}

static void begin_table(struct writer *out, const char *subject)
{
	markup(out,
	       "<table class='list'><tr><th class='wide'>%s<th class='n'>Change<th class='n'>Noise"
	       "<th class='n'>Before<th class='n'>After\n",
	       subject);
}

static void write_cells(struct writer *out, const struct diff_cells *cells, bool has_changed)
{
	const char *mood = *cells->change.text == '+' ? "bad" : "good";

	if (has_changed)
		markup(out, "<td class='n'><b class='%s'>* %s</b>", mood, cells->change.text);
	else
		markup(out, "<td class='n'>%s", cells->change.text);
	markup(out, "<td class='n quiet'>%s<td class='n'>%s<td class='n'>%s\n", cells->noise.text,
	       cells->shares[0].text, cells->shares[1].text);
}

/* Only a function of the second side can be shown under the page's selection. */
static void write_name(struct page *page, const struct diff *diff, const struct diff_row *row,
		       const char *title)
{
	const struct export_source *source = diff->sides[1].source;

	if (row->percent[1] > 0 && row->binary == source->binary)
		markup(page->out, "<a class='name' href='%s'>%s</a>",
		       page_function_href(page, source->id.text, row->function->address), title);
	else
		markup(page->out, "<span class='name'>%s</span>", title);
}

static void write_more(struct page *page, const char *id, size_t shown, size_t total)
{
	struct writer *url = page_path(page, "/binaries/", id, "/diff");

	vec_foreach (parameter, page->parameters)
		if (strcmp(parameter->name, "limit") != 0)
			url_add_parameter(url, parameter->name, parameter->value);
	url_add_parameter(url, "limit", "");
	writer_printf(url, "%zu#functions", shown * MORE_FUNCTIONS_FACTOR);
	markup(page->out, "<p class='more'><a href='%s'>More of the %zu</a></p>", page_href(page),
	       total);
}

static void write_functions(struct page *page, const char *id, const struct diff *diff)
{
	size_t count = MIN(diff->rows.count, page->options->limit);
	struct titles titles = { 0 };

	if (diff_titles(diff, count, TITLES_WRAPPED, &titles) < 0) {
		page->out->error = -ENOMEM;
		goto out;
	}
	markup(page->out,
	       "<section id='functions'><div class='head'><h2>Functions <small>in percentage points; "
	       "* marks a change that is more than noise</small></h2>");
	form_search(page, id, "/diff");
	markup(page->out, "</div>");
	begin_table(page->out, "Function");
	for (size_t i = 0; i < count; i++) {
		const struct diff_row *row = &diff->rows.items[i];
		struct diff_cells cells = diff_cells(diff, row);

		markup(page->out, "<tr><td class='wide'>");
		write_name(page, diff, row, titles.items[i].text);
		write_cells(page->out, &cells, row->has_changed);
	}
	markup(page->out, "</table>");
	if (!count)
		markup(page->out, "<p class='more'>No function with such a name ran.</p>");
	if (count < diff->rows.count)
		write_more(page, id, count, diff->rows.count);
	markup(page->out, "</section>\n");
out:
	titles_free(&titles);
}

static void write_layout(struct writer *out, const struct diff *diff)
{
	struct diff_figures figures = diff_figures(diff);

	if (!figures.count)
		return;
	markup(out, "<section><h2>Layout <small>less is better</small></h2>");
	begin_table(out, "Figure");
	for (size_t i = 0; i < figures.count; i++) {
		markup(out, "<tr><td class='wide'>%s", figures.items[i].name);
		write_cells(out, &figures.items[i].cells, figures.items[i].has_changed);
	}
	markup(out, "</table>");
	if (!diff->has_taken)
		markup(out, "<p class='more quiet'>Taken branches are compared only if both sides "
			    "have recorded branches.</p>");
	markup(out, "</section>\n");
}

static void write_maps(struct writer *out, const struct diff *diff)
{
	struct diff_headings headings = diff_headings(diff);
	const char *titles[] = { headings.texts[0], headings.texts[1] };

	if (!diff->has_maps)
		return;
	markup(out, "<section><h2>Heat maps <small>on one scale</small></h2>");
	if (heatmap_write_svg_pair(diff->maps, titles, out) < 0)
		out->error = -ENOMEM;
	markup(out, "</section>\n");
}

void diff_page_write(struct page *page, const char *id, const struct diff *diff,
		     const struct selection *base)
{
	write_verdict(page, diff, base);
	/* If only the layout changed, as after BOLT, that comes first. */
	if (diff->changed_count || !diff->has_taken_changed)
		write_functions(page, id, diff);
	write_layout(page->out, diff);
	write_maps(page->out, diff);
	if (!diff->changed_count && diff->has_taken_changed)
		write_functions(page, id, diff);
}
