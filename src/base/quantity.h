/* quantity.h - whole numbers, sizes and spans of time, as users type them.
 *
 * Settings, command-line options and query parameters are all read here, so that a spelling which
 * works in one of them works in all.
 */
#pragma once

#include "base/diag.h"

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)
#define TIB ((uint64_t)1 << 40)

#define HOUR_S INT64_C(3600)
#define DAY_S (24 * HOUR_S)
#define WEEK_S (7 * DAY_S)

enum quantity {
	QUANTITY_NUMBER, /* digits alone */
	QUANTITY_SIZE,	 /* bytes, or 512K, 64MB or 2GiB, in any case; each unit is 1024 of the last
			  */
	QUANTITY_SPAN,	 /* seconds, or 30s, 5m, 5min, 12h, 7d or 2w */
};

/*
 * Gives a size in bytes and a span in seconds. Blanks may stand before the unit. A value above
 * COUNT_MAX counts as COUNT_MAX. Returns -EINVAL if @text is no such quantity, and -ERANGE if it
 * is not from @min to @max.
 */
int quantity_parse(enum quantity kind, const char *text, uint64_t min, uint64_t max, uint64_t *out,
		   struct diag *diag);

/* For an age past which data is deleted. "90" and "3m" are more likely meant as days and months
 * than as what they say, so they are -EINVAL. Any other @text passes, even if it is no span. */
int quantity_check_lifetime(const char *text, struct diag *diag);
