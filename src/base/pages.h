/* pages.h - huge pages for large arrays.
 *
 * The first touch of a page costs more than most of what is then done with it, and a huge page
 * takes one such fault in the place of 512. Most systems give them only on request.
 */
#pragma once

#include "base/util.h"

/* Asks for huge pages wherever they fit into @bytes at @start. Each then takes its whole size in
 * memory, so this is for room that will be filled. */
static inline void pages_prefer_huge(void *start, size_t bytes)
{
	const size_t huge = (size_t)2 << 20, skipped = -(uintptr_t)start % huge;

	if (start && bytes >= skipped + huge)
		(void)madvise((char *)start + skipped, (bytes - skipped) / huge * huge,
			      MADV_HUGEPAGE);
}
