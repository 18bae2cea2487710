/* window.h - the windows of time in which traces are summed.
 *
 * Windows are aligned to UTC. They widen with age, from five minutes to an hour and then a day, so
 * that a long history takes little space.
 */
#pragma once

#include "base/quantity.h"
#include "store/store.h"

struct window {
	int64_t since, until;
};

static inline struct window window_around(int64_t time, int64_t width_s)
{
	int64_t since = time - time % width_s;

	return (struct window){ since, since + width_s };
}

/* The window that traces of @time belong in as of @now. */
static inline struct window window_at(int64_t time, int64_t now)
{
	struct window day = window_around(time, DAY_S), hour = window_around(time, HOUR_S);

	if (day.until <= now - WEEK_S)
		return day;
	return hour.until <= now - DAY_S ? hour : window_around(time, STORE_WINDOW_S);
}
