/* figure.h - numbers made short for people. */
#pragma once

#include "base/util.h"

enum {
	/* Every view grades heat from 1 to this, and gives 0 to what never ran. */
	HEAT_LEVELS = 6
};

/* What a view says of counts that are not those which were recorded. */
#define FIGURE_SCALED_NOTE "the counts are scaled, so that each recording weighs by its CPU time"

struct figure {
	char text[16];
};

/* "9999", "12.3k", "4.56G": five characters at most. */
struct figure figure_count(double count);

/* "512 B", "64 KiB", "1.25 MiB". */
struct figure figure_bytes(double bytes);

/* "12.3%"; "<0.1%" and ">99.9%" for what is not quite none or all. */
struct figure figure_share(double part, double whole);

/* The level of @count beside the @hottest; each level holds a quarter of the next. */
static inline unsigned heat_grade(uint64_t count, uint64_t hottest)
{
	unsigned level = count ? HEAT_LEVELS : 0;

	for (uint64_t floor = hottest / 2; level > 1 && count < floor; floor /= 4)
		level--;
	return level;
}
