/* diff_query.h - reads the two sides of a diff from the store, with their repeats.
 *
 * The export of an original includes its BOLTed variants, but not when it is compared with one.
 *
 * A side's repeats (views/noise.h) are its windows of time. Where it has only a few windows, as a
 * CI job does, each label set in each of them is one. Only a bounded number of repeats is read.
 *
 * Threads: a comparison belongs to one thread at a time.
 */
#pragma once

#include "daemon/query/query.h"
#include "views/diff.h"

struct diff_query {
	struct query sides[2]; /* before and after */
	struct diff diff;
};

/* Fills in the zeroed @comparison, and judges it. @query is not yet gathered, and has the options
 * of a diff. Fails as query_prepare() and diff_make() do. Call diff_query_close() either way. */
int diff_query_open(struct diff_query *comparison, const struct query *query, struct diag *diag);
void diff_query_close(struct diff_query *comparison);
