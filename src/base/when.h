/* when.h - points in time, as users write and read them. All are Unix seconds. */
#pragma once

#include "base/diag.h"

/* The last second of the year 9999. */
#define WHEN_MAX INT64_C(253402300799)

/*
 * Takes an age counted back from @now (90s, 90m, 24h, 7d, 2w), "now", Unix seconds, or an ISO 8601
 * date or time, which is UTC unless it names a zone. The result is from 0 to WHEN_MAX; -EINVAL
 * for anything else.
 */
int when_parse(const char *text, int64_t now, int64_t *out, struct diag *diag);

struct when_text {
	char text[32];
};

/* "2026-03-01T12:00:00Z". Times outside 0 to WHEN_MAX are shown as the nearer of the two. */
struct when_text when_format(int64_t when);

/* A span of time in its largest unit that fits twice, or exactly: "90 minutes", "1 hour", "3 days".
 */
struct when_text when_span(int64_t seconds);

/* The shortest round span that is longer than @seconds: 5 minutes, 15 minutes, an hour, and so on.
 */
int64_t when_round_step(int64_t seconds);
