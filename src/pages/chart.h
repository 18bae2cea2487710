/* chart.h - the counts that came in over time, as bars.
 *
 * A bar stands for the shortest round span that lets the whole time axis fit.
 */
#pragma once

#include "pages/page.h"

/* The count of each stretch of time as bars, on the axis that suits @axis. */
void chart_write(struct page *page, const struct page_timeline *timeline,
		 const struct page_timeline *axis, bool is_small);
