/* form.h - the controls at the top of a page, which show the selection and change it.
 *
 * The pages have no script, so a form must send every parameter that is to stay. It takes them from
 * the request as they were typed. One that was refused stays only in its own field, to be mended.
 */
#pragma once

#include "pages/page.h"

/* page_selection() is declared in page.h, since every page has it. */

/* The same for a comparison, with the base's selection too. The base may be one of @builds. */
void form_comparison(struct page *page, const char *id, const struct page_builds *builds);

/* A field that narrows the list of functions on the page "/binaries/@id@view". */
void form_search(struct page *page, const char *id, const char *view);
