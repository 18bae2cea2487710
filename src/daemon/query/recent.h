/* recent.h - the latest prepared exports, kept for whoever asks for the same again.
 *
 * An export is known by a hash of all that went into it: its options, its traces, and the very
 * opening of each binary. So nothing is ever invalidated, and whoever finds one holds the binaries
 * that it points into.
 *
 * Threads: any.
 */
#pragma once

#include "daemon/query/sources.h"

int recent_start(struct daemon *daemon, struct diag *diag);
void recent_stop(struct daemon *daemon);

/* Zeroed, it may be released. */
struct prepared {
	struct export_job job; /* read-only; lasts as long as the sources */
	struct kept_job *kept;
};

/* Like export_prepare(), for sources whose options, but for the format and the limit on misfits,
 * are those of their request. */
int recent_prepare(struct recent *recent, const struct sources *sources, struct prepared *out,
		   struct diag *diag);

/* Writes the export as the body. Compressing costs more than the rest, so its result is kept. */
int recent_send(const struct prepared *prepared, struct reply *reply, struct diag *diag);

void recent_release(struct recent *recent, struct prepared *prepared);
