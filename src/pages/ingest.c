/* ingest.c - what came in for one binary: over time, and under which labels. */
#include "pages/page.h"
#include "views/figure.h"

enum {
	MAX_SERIES_SHOWN = 50
};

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
	struct view_options own = *page->options;
	const struct view_options *options = page->options;
	const char *words = key->kind == TRACE_SAMPLES ? "samples" : "branches";

	if (key->kind == TRACE_MEMORY || page->is_report) {
		markup(page->out, "%s %s", key->kind == TRACE_MEMORY ? "memory" : words,
		       key->event);
		return;
	}
	own.export.samples = key->kind == TRACE_SAMPLES;
	own.export.event = *key->event ? key->event : NULL;
	page->options = &own;
	page_link(page, "/binaries/", id, "", NULL);
	page->options = options;
	markup(page->out, "<a href='%s'>%s %s</a>", page_href(page), words, key->event);
}

void page_ingest(struct page *page, const struct page_binary *binary)
{
	struct writer *out = page->out;

	if (!binary->series.count)
		return;
	markup(out, "<section><h2>Ingest</h2>");
	page_chart(page, &binary->timeline, &binary->timeline, false);
	markup(out, "<table><tr><th>Labels<th>Kind<th class='n'>Batches<th class='n'>Counts"
		    "<th class='n'>Last batch");
	for (size_t i = 0; i < MIN(binary->series.count, MAX_SERIES_SHOWN); i++) {
		const struct page_series *series = &binary->series.items[i];

		markup(out, "\n<tr><td class='wide'><p class='chips'>");
		write_labels(page, binary->id->text, series->labels);
		markup(out, "</p><td>");
		write_kind(page, binary->id->text, series->key);
		markup(out, "<td class='n'>%s<td class='n'>%s<td class='n'>",
		       figure_count((double)series->totals.batches).text,
		       figure_count((double)series->totals.count).text);
		page_time(page, series->totals.last_time);
	}
	markup(out, "</table>");
	if (binary->series.count > MAX_SERIES_SHOWN)
		markup(out, "<p class='quiet'>And %zu more, which lbrctl list shows.</p>",
		       binary->series.count - MAX_SERIES_SHOWN);
	markup(out, "</section>\n");
}
