#include "pages/index_page.h"

#include "pages/chart.h"

static void write_name(struct page *page, const struct page_binary *binary, bool is_detailed)
{
	const char *name = *binary->name ? binary->name : "unknown";

	if (!page->is_report) {
		page_link(page, "/binaries/", binary->id->text, "", NULL);
		markup(page->out, "<a href='%s'>%s</a>", page_href(page), name);
	} else if (is_detailed) {
		markup(page->out, "<a href='#%s'>%s</a>", binary->id->text, name);
	} else {
		markup(page->out, "%s", name);
	}
}

static void write_row(struct page *page, const struct page_binary *binary,
		      const struct page_timeline *axis, bool is_detailed)
{
	markup(page->out, "<tr><td class='wide'><b>");
	write_name(page, binary, is_detailed);
	markup(page->out, "</b><br><code class='quiet'>%s</code><td>", binary->id->text);
	page_badge(page, binary);
	markup(page->out, "<td>");
	chart_write(page, &binary->timeline, axis, true);
	page_totals_cells(page, &binary->totals);
	markup(page->out, "\n");
}

void index_page_write(struct page *page, const struct page_timeline *timeline,
		      const struct page_binary *binaries, size_t count, size_t total_count,
		      size_t detailed_count)
{
	struct writer *out = page->out;

	markup(out, "<div class='title'><h1>Binaries</h1>");
	page_selection(page, "/", "");
	markup(out, "</div>\n");
	if (!count) {
		page_problem(page->out, "Nothing here yet",
			     "No binary has traces in this selection. Send some with: "
			     "lbrctl push --binary ./app perf.data");
		return;
	}
	markup(out, "<section><h2>Ingest</h2>");
	chart_write(page, timeline, timeline, false);
	markup(out, "</section>\n<section><table><tr><th>Binary<th>File<th>Ingest"
		    "<th class='n'>Batches<th class='n'>Counts<th class='n'>Last batch\n");
	for (size_t i = 0; i < count; i++)
		write_row(page, &binaries[i], timeline, i < detailed_count);
	page_end_table(page, count, total_count);
}
