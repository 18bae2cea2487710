#include "pages/arrivals_page.h"

static void write_subject(struct page *page, const struct fleet *fleet, const struct id *binary)
{
	const struct fleet_build *build = fleet_find_build(fleet, binary);

	if (build) {
		/* What was refused left no traces, so the selection may not hold the program. */
		page_path(page, "/programs/", build->program->name, "");
		markup(page->out, "<a href='%s'>%s</a> ", page_href(page), build->program->name);
	}
	if (*binary->text)
		markup(page->out, "<code class='quiet' title='%s'>%s</code>", binary->text,
		       id_short(binary).text);
	else
		markup(page->out, "<span class='quiet'>no binary named</span>");
}

static void write_row(struct page *page, const struct fleet *fleet, const struct arrival *arrival)
{
	struct labels labels = labels_from_stored(arrival->labels);
	const struct verdict_words *words = arrival->outcome;
	struct label label;

	markup(page->out, "\n<tr><td>%s<td class='prose'>", page_time(arrival->time).text);
	write_subject(page, fleet, &arrival->binary);
	for (size_t position = 0; labels_next(&labels, &position, &label);)
		markup(page->out, " <span class='chip'>%s=%s</span>", label.key, label.value);
	markup(page->out, "<td class='wide'><b class='mood %s'>%s</b>%s%s<td class='n'>%" PRIu64,
	       words->grade, words->title, *arrival->reason ? ": " : "", arrival->reason,
	       arrival->requests);
}

void arrivals_page_write_table(struct page *page, const struct fleet *fleet,
			       const struct arrival_list *arrivals)
{
	markup(page->out,
	       "<table class='list'><tr><th>Time<th class='prose'>Program and labels<th class='wide'>What happened"
	       "<th class='n'>Requests");
	vec_foreach (arrival, arrivals)
		write_row(page, fleet, arrival);
	markup(page->out, "</table>");
}

static void write_section(struct page *page, const struct fleet *fleet, const char *heading,
			  const char *none, const struct arrival_list *arrivals)
{
	markup(page->out,
	       "<section><h2>%s <small>one row for like requests of a minute</small></h2>",
	       heading);
	if (arrivals->count)
		arrivals_page_write_table(page, fleet, arrivals);
	else
		markup(page->out, "<p class='quiet'>%s</p>", none);
	if (arrivals->count == ARRIVALS_PAGE_ROWS)
		markup(page->out,
		       "<p class='more quiet'>These are the newest %zu. "
		       "For earlier ones, fill in Until.</p>",
		       arrivals->count);
	markup(page->out, "</section>\n");
}

void arrivals_page_write(struct page *page, const struct fleet *fleet,
			 const struct arrival_list *refused, const struct arrival_list *accepted)
{
	markup(page->out, "<div class='title'><h1>Arrivals</h1>");
	page_selection(page, "/arrivals", "");
	markup(page->out, "</div>\n");
	write_section(page, fleet, "Refused", "Nothing was refused.", refused);
	write_section(page, fleet, "Accepted", "Nothing has arrived.", accepted);
}
