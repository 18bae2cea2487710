/* window.h - spans of time, aligned to UTC, and how they widen with age. */
#pragma once

#include "store/store.h"

enum {
	HOUR_S = 60 * 60,
	DAY_S = 24 * HOUR_S,
	WEEK_S = 7 * DAY_S,
};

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
