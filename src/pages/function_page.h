/* function_page.h - the page of one function: its instructions, with their counts.
 *
 * A long stretch that never ran is folded or, in a report, left out.
 */
#pragma once

#include "pages/page.h"
#include "views/annotate.h"

/* A page for one function of @source. */
void function_page_write(struct page *page, const struct export_source *source,
			 const struct annotation *code);

/* The rows of a function's code. @id is that of its binary. */
void function_page_write_code(struct page *page, const char *id, const struct annotation *code);
