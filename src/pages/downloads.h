/* downloads.h - the files that a binary's page offers.
 *
 * Preparing each format to see whether it works would take as long as all downloads together. So
 * this asks of the page's own job what an export would ask, and offers only what passes.
 */
#pragma once

#include "pages/page.h"

/* @job is the profile of @binary; or NULL. @mapped is the file whose heat map the page has; or
 * empty. */
void downloads_write(struct page *page, const struct page_binary *binary,
		     const struct export_job *job, const struct id *mapped);
