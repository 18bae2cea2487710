/* function_page.h - the page of one function: its instructions, with their counts.
 *
 * A long stretch that never ran is folded or, in a report, left out.
 */
#pragma once

#include "pages/page.h"
#include "views/annotate.h"
#include "views/titles.h"

/* A page for one function of @source. */
void function_page_write(struct page *page, const struct export_source *source,
			 const struct annotation *code);

/* The rows of a function's code. @id is that of its binary. A report has the code of the @listed
 * functions, which calls therefore link to; elsewhere that is NULL. */
void function_page_write_code(struct page *page, const char *id, const struct annotation *code,
			      const struct titles *listed);
