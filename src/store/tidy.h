/* tidy.h - keeps one series quick to read: merges segments, rolls windows up and keeps sums.
 *
 * Merging happens outside any write, so a flush never waits for it. The result is committed
 * only if all its parts are still there, which makes it safe beside deletes and other daemons.
 */
#pragma once

#include "store/internal.h"

/* 1 if it stopped early and should be called again, 0 if done, or an error. Unless @thorough,
 * it leaves a large segment alone until small ones are worth rewriting it for. */
int tidy_series(struct store *store, int64_t series, int64_t now, bool thorough, struct diag *diag);
