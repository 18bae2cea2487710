/* index_page.h - the page that lists all binaries and what came in for them. */
#pragma once

#include "pages/page.h"

/* The first @count of @total_count binaries, and the ingest of all. In a report, the first
 * @detailed_count link to their sections. */
void index_page_write(struct page *page, const struct page_timeline *timeline,
		      const struct page_binary *binaries, size_t count, size_t total_count,
		      size_t detailed_count);
