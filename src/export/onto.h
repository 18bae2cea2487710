/* onto.h - carries a source's profile onto another build.
 *
 * A release is usually optimised with a profile of earlier builds. src/match translates one
 * profile; this module finds the binary that a source's offsets refer to, which for a BOLTed source
 * is BOLT's input, and decides whether that is the same program at all.
 */
#pragma once

#include "export/export.h"
#include "match/match.h"

/* Refuses, before any work is done, a request with `onto` that cannot be served. */
int onto_check(const struct export_request *request, struct diag *diag);

/* Whether a BOLTed @source has its original, which may be @target if that is not NULL. */
int onto_check_original(const struct binary *target, const struct export_source *source,
			struct diag *diag);

/*
 * Whether @source can be carried onto @target.
 *
 *   -ERANGE            it is of another architecture
 *   -ENODATA, -EINVAL  it is BOLTed, and its original is missing or wrong
 */
int onto_check_source(const struct binary *target, const struct export_source *source,
		      struct diag *diag);

/* Replaces @profile, which is that of a checked @source. -ERANGE if too little of it matches. */
int onto_carry(const struct binary *target, const struct export_options *options,
	       const struct export_source *source, struct profile *profile,
	       struct match_report *report, struct diag *diag);
