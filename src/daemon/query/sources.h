/* sources.h - from what a request names to the binaries and traces that an export is made of.
 *
 *   a binary                its own traces; if it has none, those of its BOLTed variants
 *   a BOLTed variant        its own, and those under its bare build-id that fit it best
 *   that bare build-id      all of its variants
 *   none, with `onto`       every build with the target's file name or SONAME
 *   none                    the one binary that has traces in the selection
 */
#pragma once

#include "daemon/http/routes.h"
#include "daemon/query/selection.h"
#include "daemon/query/variants.h"
#include "export/export.h"

struct source_query {
	const char *binary, *onto; /* as the user named them; or NULL */
	struct selection selection;
	struct export_options options;
};

struct sources {
	struct export_request request; /* for export_prepare() */
	struct store_totals totals;    /* of the traces in it */
	struct writer notes;	       /* lines for the user: what was used, and what was left */

	struct exchange *exchange;
	struct requester requester;
	const struct source_query *query;
	VEC(struct build) builds;
	VEC(struct export_source) list;
	struct diag left_out; /* why there may be nothing to export */
};

/* Reads the subject, `onto`, the selectors and the export options. *out borrows them. */
int sources_parse(const struct exchange *exchange, struct source_query *out, struct diag *diag);

/*
 * Fills in the zeroed @sources with at least one source. Call sources_free() whatever the result.
 *
 *   -ENOENT    the binary is unknown
 *   -ENODATA   it has no traces in the selection
 *   -ERANGE    it has only traces that fit none of the variants
 *   -ENOTUNIQ  it is not clear which binary is meant
 *   -ENOPKG    a file that is needed has not been uploaded
 */
int sources_gather(struct sources *sources, struct exchange *exchange,
		   const struct source_query *query, struct diag *diag);

void sources_free(struct sources *sources);
