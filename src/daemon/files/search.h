/* search.h - opens a binary for a request, and looks for the files that nobody has uploaded.
 *
 * It looks in the configured folders and then asks the configured debuginfod servers. A file
 * that is found is checked and stored like an upload, so it may change or vanish where it was.
 *
 * Threads: any.
 */
#pragma once

#include "binary/binary.h"
#include "daemon/files/download.h"

/* Looks for the code of @id, or for variants of a bare build-id. 1 if it stored any, 0 if not. */
int search_for_code(const struct requester *requester, const struct id *id, struct diag *diag);

/* Opens the binary stored->id, and brings *stored up to date. Give *out back with
 * analysis_cache_release(). -ENOPKG if its code or its symbols are not to be had. */
int search_and_open(const struct requester *requester, struct store_binary *stored,
		    const struct binary **out, struct diag *diag);

/* The same, and it also looks for DWARF that the binary lacks. To find none is no failure. */
int search_and_open_with_lines(const struct requester *requester, struct store_binary *stored,
			       const struct binary **out, struct diag *diag);
