/* overlap.h - works out which of one store's segments another store lacks.
 *
 * Two stores that share a past have since merged, rolled up and forgotten their segments in
 * different ways, and a merged segment cannot be taken apart. Three facts still settle it (rows.h):
 *
 *  - Segments of different epochs share no batch. Each copy ends an epoch, so what a store took
 *    after a copy is never merged with what the copy holds.
 *  - Sets of segments whose tags add up to the same hold the same batches. Such sets are looked for
 *    in each day, hour and window, and struck off on both sides.
 *  - Of the rest, two segments can share a batch only if their times overlap, and if both label
 *    sets could come from one by dropping labels.
 *
 * If no two can, the rest of the source is missing from the target. Otherwise there is no telling.
 */
#pragma once

#include "store/rows.h"

/* Both lists are of one binary, and have no EPOCH_FORMAT_1. Appends to @missing, or gives -EEXIST
 * if there is no telling, or -ENOMEM. */
int overlap_find_missing(const struct segment_rows *source, const struct segment_rows *target,
			 struct segment_rows *missing, struct diag *diag);
