#include "pages/page.h"

#include "base/url.h"
#include "binary/parts.h"

int page_init(struct page *page, struct diag *diag)
{
	uint64_t random[2];

	if (getentropy(random, sizeof(random)) < 0)
		return diag_errno(diag, "cannot get random bytes");
	snprintf(page->nonce, sizeof(page->nonce), "%016" PRIx64 "%016" PRIx64, random[0],
		 random[1]);
	snprintf(page->policy, sizeof(page->policy),
		 "default-src 'none'; style-src 'nonce-%s'; base-uri 'none'; form-action 'self'",
		 page->nonce);
	return 0;
}

struct when_text page_time(int64_t when)
{
	struct when_text time = when_format(when);

	time.text[strlen("2026-03-01")] = ' ';
	time.text[strlen("2026-03-01 12:00")] = '\0';
	return time;
}

void page_begin(struct page *page, const char *title)
{
	struct writer *out = page->out;

	markup(out,
	       "<!DOCTYPE html>\n<html lang='en'>\n<meta charset='utf-8'>\n"
	       "<meta http-equiv='Content-Security-Policy' content='%s'>\n"
	       "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
	       "<title>%s &middot; lbrd</title>\n<style nonce='%s'>\n",
	       page->policy, title, page->nonce);
	for (const char *const *rules = page_style; *rules; rules++)
		writer_text(out, *rules);
	page_link(page, "/", "", "", NULL);
	markup(out,
	       "</style>\n<header><nav><a class='brand' href='%s'><i class='h2'></i>"
	       "<i class='h4'></i><i class='h6'></i>lbrd</a>",
	       page->is_report ? "#" : page_href(page));
	if (page->is_report)
		markup(out, "<span>Report of %s UTC</span>", page_time(time(NULL)).text);
	else
		markup(out, "<a href='%s'>Binaries</a><a href='/metrics'>Metrics</a>",
		       page_href(page));
	markup(out, "</nav></header>\n<main>\n");
}

void page_end(struct page *page)
{
	markup(page->out, "</main>\n<footer>lbrd %s. Times are UTC.</footer>\n</html>\n",
	       PACKAGE_VERSION);
	writer_free(&page->url);
}

void page_problem(struct writer *out, const char *heading, const char *text)
{
	markup(out, "<section class='problem'><h2>%s</h2><p>%s</p></section>\n", heading, text);
}

static void add_label(struct writer *url, const struct label *label)
{
	char name[sizeof("label.") + LABEL_KEY_SIZE];

	snprintf(name, sizeof(name), "label.%s", label->key);
	url_add_parameter(url, name, label->value);
}

struct writer *page_link(struct page *page, const char *prefix, const char *id, const char *suffix,
			 const char *skipped_key)
{
	struct writer *url = &page->url;
	struct label label;

	url->length = 0;
	writer_text(url, prefix);
	url_escape(url, id);
	writer_text(url, suffix);
	if (*page->since)
		url_add_parameter(url, "since", page->since);
	if (*page->until)
		url_add_parameter(url, "until", page->until);
	for (size_t position = 0; labels_next(page->labels, &position, &label);)
		if (!skipped_key || strcmp(label.key, skipped_key) != 0)
			add_label(url, &label);
	if (*id && page->options->export.event)
		url_add_parameter(url, "event", page->options->export.event);
	if (*id && page->options->export.samples)
		url_add_parameter(url, "samples", "1");
	if (*id && page->options->export.branches)
		url_add_parameter(url, "branches", "1");
	if (*id && page->options->export.no_infer)
		url_add_parameter(url, "no-infer", "1");
	return url;
}

const char *page_href(struct page *page)
{
	if (writer_string(&page->url))
		return page->url.data;
	writer_append(page->out, &page->url);
	return "";
}

const char *page_label_href(struct page *page, const char *id, const struct label *label)
{
	add_label(page_link(page, "/binaries/", id, "", label->key), label);
	return page_href(page);
}

const char *page_function_href(struct page *page, const char *id, uint64_t address)
{
	url_add_parameter(page_link(page, "/binaries/", id, "/code", NULL), "function", "0x");
	writer_printf(&page->url, "%" PRIx64, address);
	return page_href(page);
}

static void describe_selection(struct page *page)
{
	struct label label;

	markup(page->out, "<p class='selection'>");
	if (*page->since)
		markup(page->out, "<span class='chip'>since %s</span>", page->since);
	if (*page->until)
		markup(page->out, "<span class='chip'>until %s</span>", page->until);
	for (size_t position = 0; labels_next(page->labels, &position, &label);)
		markup(page->out, "<span class='chip'>%s=%s</span>", label.key, label.value);
	markup(page->out, "</p>");
}

void page_selection(struct page *page, const char *prefix, const char *id)
{
	const struct export_options *export = &page->options->export;
	struct writer *out = page->out;
	struct label label;

	if (page->is_report) {
		describe_selection(page);
		return;
	}
	markup(out, "<form class='selection' action='%s%s'>", prefix, id);
	for (size_t position = 0; labels_next(page->labels, &position, &label);) {
		page_link(page, prefix, id, "", label.key);
		markup(out,
		       "<a class='chip' title='Remove this filter' href='%s'>%s=%s &times;</a>"
		       "<input type='hidden' name='label.%s' value='%s'>",
		       page_href(page), label.key, label.value, label.key, label.value);
	}
	if (export->event)
		markup(out, "<input type='hidden' name='event' value='%s'>", export->event);
	if (export->branches)
		markup(out, "<input type='hidden' name='branches' value='1'>");
	if (export->no_infer)
		markup(out, "<input type='hidden' name='no-infer' value='1'>");
	if (export->samples)
		markup(out, "<input type='hidden' name='samples' value='1'>");
	markup(out,
	       "<label>Since <input name='since' value='%s' placeholder='24h, 7d, a date'></label>"
	       "<label>Until <input name='until' value='%s' placeholder='now'></label>"
	       "<button>Show</button></form>",
	       page->since, page->until);
}

void page_badge(struct page *page, const struct page_binary *binary)
{
	struct parts_state state = parts_state(binary->parts, id_is_variant(binary->id));

	markup(page->out, "<span class='badge%s'>%s</span>", state.is_lacking ? " poor" : "",
	       state.title);
}

void page_totals_cells(struct page *page, const struct page_totals *totals)
{
	markup(page->out, "<td class='n'>%s<td class='n'>%s<td class='n'>%s",
	       figure_count((double)totals->batches).text, figure_count((double)totals->count).text,
	       totals->until ? page_time(totals->last_time).text : "");
}

void page_end_table(struct page *page, size_t shown, size_t total)
{
	markup(page->out, "</table>");
	if (shown < total)
		markup(page->out, "<p class='quiet'>And %zu more, which lbrctl list shows.</p>",
		       total - shown);
	markup(page->out, "</section>\n");
}
