/* query.h - makes an export's request and its result from what is stored.
 *
 * A user names at most a binary, but its traces may be stored under several ids, and its files may
 * have to be found first. A query reads those traces and opens those files, and holds both for as
 * long as the export or view that borrows them lasts. What it takes depends on what is named:
 *
 *   a binary                its own traces; if it has none, those of its BOLTed variants
 *   a BOLTed variant        its own, and those under its bare build-id that fit it best
 *   that bare build-id      all of its variants
 *   none, with `onto`       every build with the target's file name or SONAME
 *   none                    the one binary that has traces in the selection
 *
 * Threads: a query belongs to one thread at a time.
 */
#pragma once

#include "daemon/files/download.h"
#include "daemon/query/export_cache.h"
#include "daemon/query/selection.h"
#include "daemon/query/variants.h"

/* The caller sets the first two members and leaves the rest zero. */
struct query {
	struct requester requester;
	struct options options;

	/* From query_gather(). */
	struct export_request request;
	struct store_totals totals; /* of the traces in the request */
	struct writer notes;	    /* lines for the user: what was used, and what was left out */

	/* From query_prepare(). */
	struct export_job job;
	struct export_cache_entry *cached; /* NULL while there is no job */

	VEC(struct build) builds;
	VEC(struct export_source) sources;
	struct diag left_out; /* why there may be nothing to export */
};

/*
 * Fills in the request, with at least one source.
 *
 *   -ENOENT    the binary is unknown
 *   -ENODATA   it has no traces in the selection
 *   -ERANGE    it has only traces that fit none of the variants
 *   -ENOTUNIQ  it is not clear which binary is meant
 *   -ENOPKG    a file that is needed has not been uploaded
 */
int query_gather(struct query *query, struct diag *diag);

/* Fills in the job, after gathering if that is still to do. Fails as export_prepare() does too. */
int query_prepare(struct query *query, struct diag *diag);

/* Call this whatever the results were. */
void query_close(struct query *query);
