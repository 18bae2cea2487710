/* compact.h - keeps series quick to read.
 *
 * Every flush appends a segment, so a read would have ever more of them to merge. Compaction merges
 * the segments of each window, moves old ones into wider windows (roll-up), and stores sums over
 * hours, days, 32 days and all of time, which a read takes in place of their parts.
 *
 * Merging happens outside any write, so a flush never waits for it. The result is committed
 * only if all its parts are still there, which makes it safe beside deletes and other daemons.
 *
 * Each of those stages plans for many series and windows, and then reads and writes once for all of
 * them. So the round trips to a database, and its syncs, follow the bytes and not the series.
 */
#pragma once

#include "store/internal.h"

/* 1 if it stopped early and should be called again, 0 if done, or an error: -ESTALE if a delete or
 * another daemon came first. Unless @thorough, it leaves a large segment alone until small ones are
 * worth rewriting it for. */
int compact_series(struct store *store, const struct due_series *series, size_t count, int64_t now,
		   bool thorough, struct diag *diag);
