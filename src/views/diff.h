/* diff.h - how each function's share changed from one profile to another.
 *
 * Shares are compared, not counts, since two profiles seldom cover the same amount of work. Across
 * builds, functions are paired by their names, less the suffixes that change from build to build.
 */
#pragma once

#include "views/top.h"

struct diff_row {
	const char *key; /* what a function keeps from build to build */
	const struct function *function;
	double percent[2]; /* before and after */
};

struct diff {
	VEC(struct diff_row) rows; /* largest change first */
	double overlap_percent;	   /* the share that the two have in common */
	enum measure measure;
	struct arena keys;
};

/* Fills in the zeroed @diff. Call diff_free() whatever the result. -EINVAL unless both are of
 * branches or both of plain samples. */
int diff_make(struct diff *diff, const struct top *before, const struct top *after,
	      struct diag *diag);
void diff_free(struct diff *diff);

/* As text or JSON. */
int diff_write(const struct diff *diff, const struct options *options, struct writer *out,
	       struct diag *diag);
