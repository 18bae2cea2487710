/* saved_analysis.h - the references of large binaries, kept on disk for their next opening.
 *
 * The scan for references reads all of a binary's code, and is the longest step of a first export.
 * Its result is small. So it is saved in the folder "analysis" of the store's directory, under a
 * hash of the binary's files and of the running lbrd, whose rules it follows. A file has a
 * checksum, and one that is missing or damaged only costs the scan. The folder holds at most 256
 * files and 64 MiB; those that were used least recently go first.
 *
 * Threads: any.
 */
#pragma once

#include "binary/binary.h"
#include "daemon/daemon.h"

/* Gives @binary, which has just been opened from the files with these @hashes, its references if
 * they are saved. */
bool saved_analysis_load(struct daemon *daemon, const uint64_t hashes[STORE_ROLES],
			 const struct binary *binary);

/* @binary has been scanned. A failure leaves nothing behind, and is not reported. */
void saved_analysis_save(struct daemon *daemon, const uint64_t hashes[STORE_ROLES],
			 const struct binary *binary);
