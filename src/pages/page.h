/* page.h - what all pages have: the frame, links that keep to the selection, and small parts.
 *
 * The daemon serves the pages one by one, and a report puts them into one file. They hold no script
 * and fetch nothing, and their policy forbids both. All text goes through views/markup.h, which
 * escapes it. Functions that return nothing leave their failures in the writer.
 */
#pragma once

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
};

struct page {
	struct writer *out;
	bool is_report; /* it links only within itself */
	const struct options *options;
	/* What was selected. Links keep to it. */
	const char *since, *until; /* as typed; or "" */
	const struct labels *labels;

	char policy[192];
	char nonce[2 * 16 + 1];
	struct writer url; /* the link that is being made */
};

/* Sets `policy`, the Content-Security-Policy, in a page whose first group is filled in. */
int page_init(struct page *page, struct diag *diag);

void page_begin(struct page *page, const char *title);
/* Also frees what the page holds. */
void page_end(struct page *page);

/* Why there is nothing to show. */
void page_problem(struct writer *out, const char *heading, const char *text);

/* Starts a link in page->url: "@prefix@id@suffix" with the selection, less the label @skipped_key,
 * which may be NULL. Parameters may be added to the result. */
struct writer *page_link(struct page *page, const char *prefix, const char *id, const char *suffix,
			 const char *skipped_key);
/* The link as it now stands. */
const char *page_href(struct page *page);

/* Links to the page of a binary, narrowed to @label; and to that of its function at @address. */
const char *page_label_href(struct page *page, const char *id, const struct label *label);
const char *page_function_href(struct page *page, const char *id, uint64_t address);

/* The selection as a form that leads to "@prefix@id"; in a report, as words. */
void page_selection(struct page *page, const char *prefix, const char *id);

/* "2026-03-01 12:00", in UTC. */
struct when_text page_time(int64_t when);

/* Three cells of a table's row: the batches, the counts, and the time of the last batch. */
void page_totals_cells(struct page *page, const struct page_totals *totals);

/* Ends a table that shows @shown of @total rows, and its section. */
void page_end_table(struct page *page, size_t shown, size_t total);

/* What the stored files are good for, as a badge. */
void page_badge(struct page *page, const struct page_binary *binary);

static inline const char *page_binary_name(const struct page_binary *binary)
{
	return *binary->name ? binary->name : binary->id->text;
}

/* The style sheet is in pieces, because C bounds the length of a string. The last is NULL. */
extern const char *const page_style[];
