/* line_table.h - one unit's DWARF line table, of versions 2 to 5: from address to source line.
 *
 * libdw keeps 24 bits of a discriminator, and refuses a whole table if one has more. Flow-sensitive
 * discriminators and those of pseudo-probes have 32, so the line program is run here.
 *
 * Threads: read-only once read.
 */
#pragma once

#include "base/sort.h"
#include "binary/debug_sections.h"

/* Holds from its address up to the next row's. Line 0 is code that belongs to no line. */
struct line_row {
	uint64_t address;
	uint32_t line, discriminator;
	uint32_t file;
};

struct line_table {
	VEC(struct line_row) rows; /* by address; each stretch of code ends with a row of line 0 */
	VEC(const char *) files; /* as the compiler spelled them, without their folders' entries */
};

/* Fills in the zeroed @table from the program at @offset in .debug_line. The rows of code that the
 * linker dropped from @image are left out. 0, -ENOMEM or -ENOEXEC; free the table in any case. */
int line_table_read(struct line_table *table, const struct debug_sections *sections,
		    uint64_t offset, const struct image *image);
void line_table_free(struct line_table *table);

/* The name of a row's or a scope's file, or "". */
static inline const char *line_table_file(const struct line_table *table, uint32_t file)
{
	return file < table->files.count ? table->files.items[file] : "";
}

/* Whether DWARF's @address is one of code. Linkers give dropped code the address 0, 1 or -1. */
static inline bool is_linked_code(const struct image *image, uint64_t address)
{
	const struct section *section = image_section_at(image, address);

	return section && section_is_code(section);
}
