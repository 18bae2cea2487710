#include "perf/layout.h"

#include "trace/trace.h"

/* The recording does not say which one the machine had. The last is that of huge pages. */
static const uint64_t page_sizes[] = { 4 << 10, 16 << 10, 64 << 10, 2 << 20 };

enum {
	BASE_PAGE_SIZES = 3
};

/* What a loader maps of @segment. */
static struct mapped_range pages_of(const struct elf_segment *segment, uint64_t page)
{
	uint64_t slack = segment->address % page;

	return (struct mapped_range){ segment->address - slack,
				      roundup(segment->file_size + slack, page),
				      segment->offset - slack };
}

/* Whether @range is all of @segment or, where addresses tell, a part. If so, sets *offset to that
 * of the range in @image. */
static bool maps_segment(const struct image *image, const struct elf_segment *segment,
			 const struct mapped_range *range, size_t page_count, uint64_t *offset)
{
	if (!segment->is_executable || !segment->file_size)
		return false;
	if (image->is_fixed) {
		*offset = segment->offset + (range->start - segment->address);
		return range->start < segment->address + segment->file_size &&
		       segment->address < range->start + range->size;
	}
	for (size_t i = 0; i < page_count; i++) {
		struct mapped_range pages = pages_of(segment, page_sizes[i]);

		*offset = pages.offset;
		if (pages.size == range->size &&
		    (range->start | range->offset) % page_sizes[i] == 0)
			return true;
	}
	return false;
}

bool layout_place_range(const struct image *image, struct mapped_range *range)
{
	uint64_t offset;

	vec_foreach (segment, &image->segments) {
		if (maps_segment(image, segment, range, ARRAY_SIZE(page_sizes), &offset) &&
		    offset < LOCATION_OFFSET_LIMIT - range->size) {
			range->offset = offset;
			return true;
		}
	}
	return false;
}

/* A loader's first mapping spans all segments, and a program may split a mapping. */
static bool starts_or_ends_segment(const struct image *image, const struct mapped_range *range,
				   size_t page_count)
{
	vec_foreach (segment, &image->segments) {
		for (size_t i = 0; segment->is_executable && i < page_count; i++) {
			struct mapped_range pages = pages_of(segment, page_sizes[i]);

			if (i && (range->start | range->size | range->offset) % page_sizes[i])
				break;
			if (range->offset == pages.offset ||
			    range->offset + range->size == pages.offset + pages.size)
				return true;
		}
	}
	return false;
}

/* Whether @range tells the shift. Of several segments that it could be, one in place wins. */
static bool find_shift(const struct image *image, const struct mapped_range *range, uint64_t *shift)
{
	size_t matches = 0;
	uint64_t offset;

	*shift = 0;
	if (!image->is_fixed && starts_or_ends_segment(image, range, 1))
		return true;
	vec_foreach (segment, &image->segments) {
		if (!maps_segment(image, segment, range, BASE_PAGE_SIZES, &offset))
			continue;
		*shift = offset - range->offset;
		if (!*shift)
			return true;
		matches++;
	}
	return matches == 1;
}

static bool layout_from_copy(const struct object *object, const struct image *copy,
			     struct layout *out)
{
	const struct mapped_range *longest = NULL;
	bool is_in_place = false;
	uint64_t shift = 0, other;

	/* A short mapping is as long as some segment by chance, so the longest decides. */
	vec_foreach (range, &object->ranges) {
		is_in_place |= starts_or_ends_segment(copy, range, BASE_PAGE_SIZES);
		if (!find_shift(copy, range, &other) || (longest && range->size < longest->size))
			continue;
		if (longest && range->size == longest->size && other != shift)
			return false; /* files of two layouts ran under one name */
		longest = range;
		shift = other;
	}
	if (!longest && !is_in_place)
		return false;
	*out = (struct layout){ copy, shift };
	return true;
}

bool layout_find(const struct object *object, const struct found_file *found,
		 const struct image *copy, struct layout *out)
{
	if (!found->is_original)
		return layout_from_copy(object, copy, out);
	*out = (struct layout){ found->image, 0 };
	return true;
}

/* Segments may share a page of the file but never a byte, so the offset decides. */
uint64_t layout_address(const struct layout *layout, uint64_t offset)
{
	offset += layout->shift;
	if (layout->image->is_kernel) {
		const struct section *section = image_section_at(layout->image, offset);

		return section && section_is_code(section) ? offset : TRACE_UNKNOWN;
	}
	vec_foreach (segment, &layout->image->segments)
		if (segment->is_executable && offset - segment->offset < segment->file_size)
			return segment->address + (offset - segment->offset);
	return TRACE_UNKNOWN;
}
