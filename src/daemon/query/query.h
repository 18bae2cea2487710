/* query.h - makes an export's request and its result from what is stored.
 *
 * A query finds the traces and the files that a user means, and holds them for as long as the
 * export or view that borrows them lasts. What it takes depends on what is named:
 *
 *   a binary                that release; see release.h
 *   a program               with `onto` or for a compiler, all its builds, opened one at a time;
 *                           otherwise one of them, as history_find_binary() says
 *   neither, with `onto`    all builds of the target's program
 *   neither                 the one binary that has traces in the selection
 *
 * Threads: a query belongs to one thread at a time.
 */
#pragma once

#include "daemon/query/export_cache.h"
#include "daemon/query/history.h"

/* The caller sets the first two members and leaves the rest zero. */
struct query {
	struct requester requester;
	struct options options;

	/* From query_gather(). */
	struct export_request request;
	struct batch_span
		span;	     /* of the traces in the request; once there is a job, of those used */
	struct writer notes; /* a line for each source, for views that have no job's summary */

	/* From query_prepare(). */
	struct export_job job;
	struct export_cache_entry *cached; /* NULL while there is no job */

	struct release release; /* the one that is open */
	struct history history;
	const struct binary *newest; /* without `onto`: the first build that could be opened */
	struct diag other_program;   /* the problem of the open release, if it is of one */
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
