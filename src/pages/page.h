/* page.h - the pages that the daemon serves, which a report puts into one file.
 *
 * They hold no script and fetch nothing, and their policy forbids both. All text goes through
 * views/markup.h. Functions that return nothing leave failures in the writer.
 */
#pragma once

#include "trace/labels.h"
#include "views/code.h"
#include "views/markup.h"

/* What came in over some time. All zero if nothing did. */
struct page_totals {
	int64_t since, until, last_time;
	uint64_t batches, count;
};

/* A vec (base/vec.h) of windows. */
struct page_timeline {
	struct page_totals *items;
	size_t count, capacity;
};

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
	const struct view_options *options;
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

/* The first @count of @total_count binaries, and the ingest of all. In a report, the first
 * @detailed_count link to their sections. */
void page_index(struct page *page, const struct page_timeline *timeline,
		const struct page_binary *binaries, size_t count, size_t total_count,
		size_t detailed_count);

/* The section with the heat map of the request's one source. */
void page_heat(struct writer *out, const struct export_request *request);

/* One binary, with a @job of view_of_functions for one source and its @heat section. Without a job,
 * @problem says why. 0 or -ENOMEM. */
int page_binary(struct page *page, const struct page_binary *binary, const struct export_job *job,
		const struct writer *heat, const char *problem);

/* A page for one function of @source. */
void page_function(struct page *page, const struct export_source *source, const struct code *code);

/* What the page_*.c files share. */

extern const char *const page_style[]; /* ends with NULL */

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

/* The section on what came in for @binary, if anything did. */
void page_ingest(struct page *page, const struct page_binary *binary);

/* The rows of a function's code. @id is that of its binary. */
void page_code(struct page *page, const char *id, const struct code *code);

/* "2026-03-01 12:00", in UTC. */
void page_time(struct page *page, int64_t when);

/* The count of each stretch of time as bars, on the axis that suits @axis. */
void page_chart(struct page *page, const struct page_timeline *timeline,
		const struct page_timeline *axis, bool is_small);

/* What the stored files are good for, as a badge. */
void page_badge(struct page *page, const struct page_binary *binary);

/* A bar for a share from 0 to 1, in the colour of a heat level. */
void page_bar(struct page *page, double share, unsigned level);

static inline const char *page_binary_name(const struct page_binary *binary)
{
	return *binary->name ? binary->name : binary->id->text;
}
