/* arrivals_page.h - the log of what senders sent, and of what lbrd refused and why. */
#pragma once

#include "fleet/fleet.h"
#include "pages/page.h"

enum {
	ARRIVALS_PAGE_ROWS = 200
};

/* @fleet names the binaries. */
void arrivals_page_write(struct page *page, const struct fleet *fleet,
			 const struct arrival_list *refused, const struct arrival_list *accepted);

/* Only a table, for another page. */
void arrivals_page_write_table(struct page *page, const struct fleet *fleet,
			       const struct arrival_list *arrivals);
