/* census.h - lists what the store holds as a fleet of programs, without reading a trace.
 *
 * A BOLTed variant, and the bare build-id of one, belong to the build that BOLT was given. Each
 * build is counted for one program, so that shares add up. That is the program it was declared to
 * be or else, of the file names and SONAMEs that it was seen under, the one that most binaries
 * share.
 *
 * Threads: any.
 */
#pragma once

#include "daemon/query/selection.h"
#include "fleet/fleet.h"

/* Gives a fleet that is arranged, but has no verdicts and is not concluded. */
int census_take(struct store *store, const struct selection *selection, struct fleet **out,
		struct diag *diag);

/* Adds up to @limit refusals, or as many other requests, to @out, the newest first. */
int census_list_arrivals(struct store *store, const struct selection *selection, bool refusals,
			 size_t limit, struct arrival_list *out, struct diag *diag);
