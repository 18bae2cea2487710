/* debug_sections.h - the DWARF sections of one file, unpacked, and libdw handles over them.
 *
 * Given a whole file, libdw unpacks every debug section, one after another, and release 0.188
 * knows no zstd. Source lines need only some sections, and not the large lists of variables'
 * locations. So those few are unpacked here, on all cores, and libdw is shown an ELF descriptor
 * that holds nothing else.
 *
 * Threads: a libdw handle serves one thread at a time, so each worker opens its own. Calls that
 * take the same sections must not overlap, but the handles may be used at once.
 */
#pragma once

#include <elfutils/libdw.h>

#include "binary/image.h"

enum debug_section {
	DEBUG_INFO,
	DEBUG_LINE,
	DEBUG_STR,
	DEBUG_ABBREV,
	DEBUG_LINE_STR,
	DEBUG_STR_OFFSETS,
	DEBUG_ADDR,
	DEBUG_RANGES,
	DEBUG_RNGLISTS,
	DEBUG_SECTION_COUNT
};

struct debug_sections {
	struct debug_bytes {
		const uint8_t *bytes; /* NULL if the file lacks the section */
		size_t size;
		uint8_t *unpacked; /* the same bytes, if they are on the heap */
	} of[DEBUG_SECTION_COUNT];
	size_t heap_bytes;
	Elf *elf;
};

/* Whether the file has the DWARF that source lines come from. */
bool debug_sections_exist(const struct image *image);

/* Fills in the zeroed @sections, which borrow from @image. Free them whatever the result. */
int debug_sections_read(struct debug_sections *sections, const struct image *image,
			struct diag *diag);
void debug_sections_free(struct debug_sections *sections);

/* A new handle, for dwarf_end(); NULL after a failure, which dwarf_errmsg() describes. */
Dwarf *debug_sections_open(const struct debug_sections *sections);

/* Says that the mapped sections will not be read again soon. */
void debug_sections_release(const struct debug_sections *sections);

#define malformed_dwarf(diag, ...) diag_fail(diag, -ENOEXEC, "malformed DWARF: " __VA_ARGS__)
