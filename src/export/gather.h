/* gather.h - takes an export's sources one at a time, and sums them in the job.
 *
 * Builds come newest first, and older ones weigh less. Once all that is left would add too little
 * to matter, it is not opened, so time and memory follow the recent builds and not their number.
 */
#pragma once

#include "export/export.h"

/* Fills in all of the job but what its format adds, and the summary's last lines. Fails as
 * export_prepare() does. */
int gather_sources(struct export_job *job, struct diag *diag);
