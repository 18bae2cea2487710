/* diff_page.h - the page that compares two times, label sets or builds.
 *
 * It gives the verdict, the functions whose shares moved, the figures that a layout decides, and
 * the two heat maps on one scale. Its figures are those of `lbrctl diff`.
 */
#pragma once

#include "pages/page.h"
#include "views/diff.h"

/* The title and the form, for the binary @id. */
void diff_page_write_head(struct page *page, const char *id, const char *name,
			  const struct page_builds *builds);

/* In the place of a comparison, when none has been asked for yet. */
void diff_page_write_choices(struct page *page, const char *id, const struct page_builds *builds);

/* @base is the selection of the first side, with what it takes over from the other. */
void diff_page_write(struct page *page, const char *id, const struct diff *diff,
		     const struct selection *base);
