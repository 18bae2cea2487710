/* analysis_cache.h - stored binaries, opened and kept with their analysis under a memory limit.
 *
 * Reading a large binary's symbols and decoding its code costs far more than an export's own work.
 * So an open binary stays, under the hashes of its files, and the least recently used one goes
 * first. The costliest part outlasts that, and a restart; see saved_analysis.h.
 *
 * Threads: any. Callers who want the same binary share it, and only the first one opens it. A
 * binary that is in use is never dropped, so the limit may be passed for as long as that lasts.
 */
#pragma once

#include "binary/binary.h"
#include "daemon/daemon.h"

int analysis_cache_start(struct daemon *daemon, struct diag *diag);
void analysis_cache_stop(struct daemon *daemon);

/* Opens the files of @stored, which has code. Fails as binary_open() and the store do. */
int analysis_cache_acquire(struct analysis_cache *cache, const struct store_binary *stored,
			   const struct binary **out, struct diag *diag);

/* Names this opening of an acquired binary. Unlike its address, the number never comes back. */
uint64_t analysis_cache_serial(struct analysis_cache *cache, const struct binary *binary);

/* Accepts NULL. */
void analysis_cache_release(struct analysis_cache *cache, const struct binary *binary);

/* Has an acquired @binary closed at its last release, unless it is acquired again before that, so
 * that a walk through many binaries does not push out those in regular use. It may be NULL. */
void analysis_cache_mark_passing(struct analysis_cache *cache, const struct binary *binary);

/* Drops the binaries that nobody has used for @idle_s. An open one keeps its file's space on the
 * disk even after the store has deleted it. */
void analysis_cache_trim(struct analysis_cache *cache, int64_t idle_s);
