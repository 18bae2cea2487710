#include "pages/page.h"

#include "fleet/fleet.h"

#define MAX_KNOWN_LABELS 200

int page_init(struct page *page, struct diag *diag)
{
	int ret = random_text(page->nonce, diag);

	if (ret < 0)
		return ret;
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

static void write_menu(struct page *page)
{
	static const char *const entries[][2] = { { "/", "Programs" },
						  { "/binaries", "Binaries" },
						  { "/arrivals", "Arrivals" } };

	for (size_t i = 0; i < ARRAY_SIZE(entries); i++) {
		page_link(page, entries[i][0], "", "", NULL);
		markup(page->out, "<a href='%s'>%s</a>", page_href(page), entries[i][1]);
	}
	markup(page->out, "<a href='/metrics'>Metrics</a>");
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
		write_menu(page);
	markup(out, "</nav></header>\n<main>\n");
}

void page_end(struct page *page)
{
	markup(page->out, "</main>\n<footer>lbrd %s. Times are UTC.</footer>\n</html>\n",
	       PACKAGE_VERSION);
}

void page_free(struct page *page)
{
	writer_free(&page->url);
	vec_free(&page->known_labels);
}

static bool is_known(const struct page *page, const struct label *label)
{
	vec_foreach (known, &page->known_labels)
		if (label_equal(known, label))
			return true;
	return false;
}

void page_offer_labels(struct page *page, const char *text)
{
	struct labels labels = labels_from_stored(text);
	struct label label;

	for (size_t position = 0; labels_next(&labels, &position, &label);)
		if (page->known_labels.count < MAX_KNOWN_LABELS && !is_known(page, &label) &&
		    vec_push(&page->known_labels, label) < 0)
			page->url.error = -ENOMEM; /* the next link passes it on */
}

/* The length of the first clause of a message, without the mark that ends it. */
static size_t clause_length(const char *text)
{
	size_t length = 0;

	while (text[length] && !starts_with(text + length, "; ") &&
	       !starts_with(text + length, ": ") && !starts_with(text + length, ", and "))
		length++;
	return length;
}

/* Whether a clause names an option, and is no whole command that could be typed. */
static bool names_option(const char *clause, size_t length)
{
	return memmem(clause, length, " --", strlen(" --")) &&
	       !memmem(clause, length, "lbrctl ", strlen("lbrctl "));
}

void page_problem(struct writer *out, const char *heading, const char *text)
{
	struct diag clause;

	markup(out, "<section class='problem'><h2>%s</h2><p>", heading);
	for (const char *at = text; *at;) {
		size_t length = 1 + clause_length(at + 1);

		diag_set(&clause, "%.*s", (int)length, at);
		if (at == text || !names_option(at, length))
			markup(out, "%s", clause.text);
		at += length;
	}
	markup(out, "</p></section>\n");
}

static void add_label(struct writer *url, const struct label *label)
{
	char name[sizeof("label.") + LABEL_KEY_SIZE];

	snprintf(name, sizeof(name), "label.%s", label->key);
	url_add_parameter(url, name, label->value);
}

struct writer *page_path(struct page *page, const char *prefix, const char *id, const char *suffix)
{
	page->url.length = 0;
	writer_text(&page->url, prefix);
	url_escape(&page->url, id);
	writer_text(&page->url, suffix);
	return &page->url;
}

struct writer *page_link(struct page *page, const char *prefix, const char *id, const char *suffix,
			 const char *skipped_key)
{
	struct writer *url = page_path(page, prefix, id, suffix);
	struct label label;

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

void page_begin_section(struct page *page, const char *name)
{
	if (page->is_report)
		markup(page->out, "<section id='b%u-%s'>", page->binary_number, name);
	else
		markup(page->out, "<section id='%s'>", name);
}

void page_binary_links(struct page *page, const char *id)
{
	if (page->is_report) {
		markup(page->out,
		       "<p class='links'><a href='#b%u-functions'>Hot functions</a>"
		       "<a href='#b%u-code'>Code</a><a href='#'>Top of the report</a></p>\n",
		       page->binary_number, page->binary_number);
		return;
	}
	page_link(page, "/binaries/", id, "/diff", NULL);
	markup(page->out,
	       "<p class='links'><a href='#functions'>Find a function</a>"
	       "<a href='%s'>Compare with another time, label or build</a></p>\n",
	       page_href(page));
}

const char *page_badge_meaning(const struct page_binary *binary)
{
	unsigned parts = binary->parts;

	if (binary->is_bare)
		return "All BOLTed variants of a build share this build-id. Its traces count for the variant that they fit.";
	if (!(parts & PART_CODE))
		return "lbrd does not have the file that ran, so it cannot make a profile yet.";
	if (!(parts & PART_SYMBOLS))
		return "The file has no symbols, so lbrd needs its debug file to make a profile.";
	if (id_is_variant(binary->id) && !(parts & PART_BAT))
		return "BOLT wrote this file without -enable-bat, so its traces do not lead back to "
		       "the original.";
	if (id_is_variant(binary->id))
		return "BOLT wrote this file. Its traces count for the original too.";
	if (parts & PART_RELOCATIONS)
		return "The file has symbols and relocations, so BOLT can reorder all of its code.";
	return "The file was linked without relocations, so BOLT can reorder blocks but not "
	       "functions.";
}

void page_badge(struct page *page, const struct page_binary *binary)
{
	struct parts_state state = file_state(binary->id, binary->parts, binary->is_bare);

	markup(page->out, "<span class='badge%s' title='%s'>%s</span>",
	       state.is_lacking ? " poor" : "", page_badge_meaning(binary), state.title);
}

static const char *badge_title(const struct page_binary *binary)
{
	return file_state(binary->id, binary->parts, binary->is_bare).title;
}

void page_badge_legend(struct page *page, const struct page_binary *binaries, size_t count)
{
	markup(page->out, "<section class='legend'><h2>What the badges mean</h2>");
	for (size_t i = 0; i < count; i++) {
		size_t first = 0;

		while (strcmp(badge_title(&binaries[first]), badge_title(&binaries[i])) != 0)
			first++;
		if (first < i)
			continue;
		markup(page->out, "<p>");
		page_badge(page, &binaries[i]);
		markup(page->out, " %s</p>", page_badge_meaning(&binaries[i]));
	}
	markup(page->out, "</section>\n");
}

int page_add_build(struct page_builds *builds, const struct id *id, const char *name,
		   const struct id *own)
{
	struct id original = id_across_bolt(own);
	struct page_build build = { .id = *id };
	const char *hash = strchr(id->text, '-');
	const char *role = id_is_variant(own) && id_equal(id, &original) ? "the original" : "build";

	vec_foreach (listed, builds)
		if (id_equal(&listed->id, id))
			return 0;
	snprintf(build.title, sizeof(build.title), "%.80s (%s %.8s)", *name ? name : "no file",
		 hash ? "BOLTed" : role, hash ? hash + 1 : id->text);
	return id_equal(id, own) ? 0 : vec_push(builds, build);
}

void page_card(struct writer *out, const char *grade, const char *name, const char *value)
{
	markup(out, "<div class='card %s'><h2>%s</h2><strong>%s</strong><p>", grade, name, value);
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
