/* profile_summary.h - what a page says of a profile as a whole: the same as an export's summary. */
#pragma once

#include "pages/page.h"

/* Whether it will do, and its main figures. */
void profile_summary_write_cards(struct page *page, const struct export_job *job);

/* What it is made of and what it leaves out, unless that is just the traces of @id. */
void profile_summary_write_sources(struct page *page, const struct export_job *job,
				   const struct id *id);
