/* onto.h - the part of an export that serves --onto.
 *
 * A release is usually optimised with a profile of earlier builds. src/match translates one
 * profile; this module finds the binary that each source's offsets refer to, which for a BOLTed
 * source is BOLT's input, and decides whether enough of the profile matched to be used.
 */
#pragma once

#include "export/export.h"

/* Refuses, before any work is done, a request with `onto` that cannot be served. */
int onto_check(const struct export_request *request, struct diag *diag);

/*
 * Replaces @profile, which is @source's, and adds the report to the job's summary. If too little
 * of it matches, a lone source fails with -ERANGE. One of several is emptied instead: unrelated
 * programs may share a file name.
 */
int onto_carry(struct export_job *job, const struct export_source *source, struct profile *profile,
	       struct diag *diag);

/* After the last source: -ERANGE if all of several were left out. */
int onto_finish(const struct export_job *job, struct diag *diag);
