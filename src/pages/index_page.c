#include "pages/index_page.h"

#include "pages/chart.h"

static void write_name(struct page *page, const struct page_binary *binary, bool is_detailed)
{
	const char *name = *binary->name ? binary->name : "unnamed";

	if (!page->is_report) {
		page_link(page, "/binaries/", binary->id->text, "", NULL);
		markup(page->out, "<a href='%s'>%s</a>", page_href(page), name);
	} else if (is_detailed) {
		markup(page->out, "<a href='#%s'>%s</a>", binary->id->text, name);
	} else {
		markup(page->out, "%s", name);
	}
}

/* Whether @binary is what BOLT made one of @binaries from, and that one has traces. */
static bool ran_bolted(const struct page_binary *binary, const struct page_binary *binaries,
		       size_t count)
{
	for (const struct page_binary *other = binaries; other < binaries + count; other++) {
		struct id original = id_across_bolt(other->id);

		if (other->series.count && (other->is_bare || id_is_variant(other->id)) &&
		    id_equal(&original, binary->id))
			return true;
	}
	return false;
}

static void write_row(struct page *page, const struct page_binary *binary,
		      const struct page_timeline *axis, bool is_detailed, bool has_run_bolted)
{
	markup(page->out, "<tr><td class='wide'><b>");
	write_name(page, binary, is_detailed);
	markup(page->out, "</b><br><code class='quiet'>%s</code><td>", binary->id->text);
	page_badge(page, binary);
	if (!binary->series.count && (binary->has_shared || has_run_bolted)) {
		markup(page->out, "<td class='quiet' colspan='4'>%s\n",
		       binary->has_shared ? "Its traces came under its bare build-id."
					  : "Its traces came from its BOLTed variants.");
		return;
	}
	markup(page->out, "<td class='extra'>");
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
	page_selection(page, "/binaries", "");
	markup(out, "</div>\n");
	if (!count) {
		page_problem(page->out, "Nothing here yet",
			     "No binary has traces in this selection. Send some with: "
			     "lbrctl push perf.data");
		return;
	}
	markup(out, "<section><h2>Ingest</h2>");
	chart_write(page, timeline, timeline, false);
	markup(out,
	       "</section>\n<section><table class='list'><tr><th class='wide'>Binary<th>File<th class='extra'>Ingest"
	       "<th class='n'>Batches<th class='n'>Counts<th class='n'>Last batch\n");
	for (size_t i = 0; i < count; i++)
		write_row(page, &binaries[i], timeline, i < detailed_count,
			  ran_bolted(&binaries[i], binaries, count));
	page_end_table(page, count, total_count);
	page_badge_legend(page, binaries, count);
}
