/* layout.h - turns offsets in the file that ran into link-time addresses.
 *
 * That takes the program headers of the very file that ran. A copy with the same build-id may have
 * its code elsewhere in the file: patchelf makes room at the front, and strip may close gaps. Such
 * tools move the code by whole pages, and the recorded mappings tell by how many. A file that is
 * not position-independent was mapped at its link-time addresses. Any other had a mapping as long
 * as its segment of code.
 */
#pragma once

#include "binary/image.h"
#include "perf/identify.h"

struct layout {
	const struct image *image; /* NULL if the layout is not known */
	uint64_t shift; /* added to a recorded offset, gives one in `image`, or in a kernel the
			   address */
};

/* Takes the layout of the file that was @found for @object if that is the very file that ran, or
 * else works it out from @copy, which has the same code. False if it cannot. */
bool layout_find(const struct object *object, const struct found_file *found,
		 const struct image *copy, struct layout *out);

/* Whether @range, whose offset is not known, can be code of @image. If so, sets that offset. */
bool layout_place_range(const struct image *image, struct mapped_range *range);

/* TRACE_UNKNOWN if @offset is not in the code. */
uint64_t layout_address(const struct layout *layout, uint64_t offset);
