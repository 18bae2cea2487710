/* page.h - what all pages have: the frame, links that keep to the selection, and small parts.
 *
 * The daemon serves the pages one by one, and a report puts them into one file. They hold no script
 * and fetch nothing, and their policy forbids both. All text goes through views/markup.h, which
 * escapes it. Functions that return nothing leave their failures in the writer.
 */
#pragma once

#include "base/random.h"
#include "base/url.h"
#include "base/when.h"
#include "views/figure.h"
#include "views/markup.h"
#include "views/view.h"

/* What came in over some time. All zero if nothing did. */
struct page_totals {
	int64_t since, until, last_time;
	uint64_t batches, count;
};

/* One item for each window. */
VEC_STRUCT(page_timeline, struct page_totals);

struct page_series {
	const char *labels; /* as in trace/labels.h */
	const struct trace_key *key;
	struct page_totals totals;
};

struct page_binary {
	const struct id *id;
	const char *name; /* may be empty */
	unsigned parts;	  /* that lbrd has of its files: a mask of enum part */
	struct page_totals totals;
	struct page_timeline timeline;
	VEC(struct page_series) series;
	bool is_bare;	 /* it is only the build-id of BOLTed files */
	bool has_shared; /* it is such a file, and there are traces under that build-id */
	/* The others whose traces its profile may take: variants, and their bare build-id. */
	const struct page_binary *relatives;
	size_t relative_count;
};

/* A binary that another may be compared with. */
struct page_build {
	struct id id;
	char title[128];
};

VEC_STRUCT(page_builds, struct page_build);

/* Adds the binary @id, unless it is listed already or is the page's @own. 0 or -ENOMEM. */
int page_add_build(struct page_builds *builds, const struct id *id, const char *name,
		   const struct id *own);

struct page {
	struct writer *out;
	bool is_report; /* it links only within itself */
	const struct options *options;
	/* What was selected. Links keep to it. */
	const char *since, *until; /* as typed; or "" */
	const struct labels *labels;
	const struct parameter_list *parameters; /* of the request, for the forms */

	const char *view;		/* what follows the binary's id in its path; or NULL */
	VEC(struct label) known_labels; /* which the form suggests */
	unsigned binary_number;		/* in a report: keeps the anchors of each binary apart */
	char policy[192];
	char nonce[RANDOM_TEXT_SIZE];
	struct writer url; /* the link that is being made */
};

/* Sets `policy`, the Content-Security-Policy, in a page whose first group is filled in. */
int page_init(struct page *page, struct diag *diag);

void page_begin(struct page *page, const char *title);
void page_end(struct page *page);
void page_free(struct page *page);

/* Lets the form suggest the labels of a stored set, up to a limit for all sets. */
void page_offer_labels(struct page *page, const char *text);

/* Why there is nothing to show. Advice on the options of lbrctl is left out of @text. */
void page_problem(struct writer *out, const char *heading, const char *text);

/* Starts a link in page->url: "@prefix@id@suffix". Parameters may be added to the result. */
struct writer *page_path(struct page *page, const char *prefix, const char *id, const char *suffix);
/* The same with the selection, less the label @skipped_key,
 * which may be NULL. */
struct writer *page_link(struct page *page, const char *prefix, const char *id, const char *suffix,
			 const char *skipped_key);
/* The link as it now stands. */
const char *page_href(struct page *page);

/* Links to the page of a binary, narrowed to @label; and to that of its function at @address. */
const char *page_label_href(struct page *page, const char *id, const struct label *label);
const char *page_function_href(struct page *page, const char *id, uint64_t address);

/* The selection as a form that leads to "@prefix@id"; in a report, as words. See form.h. */
void page_selection(struct page *page, const char *prefix, const char *id);

/* Opens a section of a binary's page that page_binary_links() leads to. */
void page_begin_section(struct page *page, const char *name);

/* The row of links below a binary's title. */
void page_binary_links(struct page *page, const char *id);

/* "2026-03-01 12:00", in UTC. */
struct when_text page_time(int64_t when);

/* Opens a card and its last paragraph, which "</div>" ends. @grade is a class, or "". */
void page_card(struct writer *out, const char *grade, const char *name, const char *value);

/* Three cells of a table's row: the batches, the counts, and the time of the last batch. */
void page_totals_cells(struct page *page, const struct page_totals *totals);

/* Ends a table that shows @shown of @total rows, and its section. */
void page_end_table(struct page *page, size_t shown, size_t total);

/* What the stored files are good for: as a badge, and in a sentence. */
void page_badge(struct page *page, const struct page_binary *binary);
const char *page_badge_meaning(const struct page_binary *binary);

/* A section that explains each badge that any of the @count @binaries has. */
void page_badge_legend(struct page *page, const struct page_binary *binaries, size_t count);

static inline const char *page_binary_name(const struct page_binary *binary)
{
	return *binary->name ? binary->name : binary->id->text;
}

/* The style sheet is in pieces, because C bounds the length of a string. The last is NULL. */
extern const char *const page_style[];
