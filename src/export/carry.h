/* carry.h - an export's --onto: each source's profile becomes one of the new build. */
#pragma once

#include "export/export.h"

/* Refuses, before any work is done, a request with `onto` that cannot be served. */
int carry_check(const struct export_request *request, struct diag *diag);

/*
 * Replaces @profile, which is @source's, and adds the report to the job's summary. If too little
 * of it matches, a lone source fails with -ERANGE. One of several is emptied instead: unrelated
 * programs may share a file name.
 */
int carry_profile(struct export_job *job, const struct export_source *source,
		  struct profile *profile, struct diag *diag);

/* After the last source: -ERANGE if all of several were left out. */
int carry_finish(const struct export_job *job, struct diag *diag);
