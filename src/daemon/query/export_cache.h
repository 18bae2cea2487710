/* export_cache.h - keeps the latest exports for whoever asks for the same again.
 *
 * Build machines tend to ask for one profile many times, and a page, `top` and the download that
 * follows all start from the same profile. Resolving the traces takes most of an export's time,
 * so the prepared job is kept. Compressing its output takes most of the rest, so that is kept too.
 *
 * An entry is known by a hash of all that went into it: the parsed options, the traces, and the
 * very opening of each binary. So whoever finds an entry already holds the binaries that its
 * profile points into. Builds that are opened one at a time are known by their totals instead.
 *
 * Threads: any. One lock guards the list and the entries; a job is prepared without it.
 */
#pragma once

#include "daemon/daemon.h"
#include "export/export.h"

struct export_cache_entry;

int export_cache_start(struct daemon *daemon, struct diag *diag);
void export_cache_stop(struct daemon *daemon);

/* Call this when traces are deleted: others with the same totals may take their place. */
void export_cache_clear(struct export_cache *cache);

/* Like export_prepare(). *job is read-only, and borrows from the request and from *entry. */
int export_cache_acquire(struct export_cache *cache, const struct export_request *request,
			 struct export_job *job, struct export_cache_entry **entry,
			 struct diag *diag);

/* Accepts NULL. */
void export_cache_release(struct export_cache_entry *entry);

/* The entry's compressed output in @format, which lasts as long as the entry; or NULL. */
const struct writer *export_cache_output(struct export_cache_entry *entry,
					 const struct format *format);

/* Takes over and zeroes @output, unless the entry has one already or has no room for it. */
void export_cache_keep_output(struct export_cache_entry *entry, const struct format *format,
			      struct writer *output);
