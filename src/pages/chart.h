/* chart.h - what came in over time, as bars.
 *
 * An axis runs to the end of the selection, which is usually now, and not to the last data. So a
 * source that has stopped looks stopped.
 */
#pragma once

#include "pages/page.h"

enum {
	CHART_MAX_BARS = 96
};

struct chart {
	int64_t start, step_s; /* of the first bar, and of each */
	int64_t end;	       /* lies in the last bar */
	unsigned bar_count;
	const char *unit;
	double values[CHART_MAX_BARS];
	double marked[CHART_MAX_BARS]; /* the part of each value that stands out */
};

void chart_draw(struct page *page, const struct chart *chart, bool is_small);

/* Draws the counts of @timeline, on an axis that begins no later than @axis does. */
void chart_write(struct page *page, const struct page_timeline *timeline,
		 const struct page_timeline *axis, bool is_small);
