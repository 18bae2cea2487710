/* debug_info.h - a binary's source lines and inline stacks, from its DWARF.
 *
 * Most of a large program never runs, and DWARF is many times the size of the code. So only the
 * units' address ranges are read at first. A unit's lines and scopes are read when an address in it
 * is asked for, on all cores, and are kept until the binary is closed.
 *
 * The DWARF is the image's own or its companion's. A file that dwz has shrunk names a supplement
 * with what it shares with others, which whoever opened the binary must find and hand over.
 *
 * Threads: any number; one loads at a time. A loaded unit never changes.
 */
#pragma once

#include "binary/binary.h"
#include "binary/line_table.h"
#include "binary/scopes.h"

struct unit {
	struct line_table lines;
	struct scopes scopes;
};

/* Part of a binary's state. */
struct debug_info *debug_info_new(void);
void debug_info_free(struct debug_info *info);

/* Whether the image or its companion has DWARF. */
bool debug_info_exists(const struct binary *binary);

struct supplement_link {
	const char *path; /* as dwz was told; if it is relative, then to the file with the DWARF */
	struct id id;
};

/* Whether the DWARF needs a supplement that it has not been given; *@link then says which. */
bool debug_info_lacks_supplement(const struct binary *binary, struct supplement_link *link);

/* Maps the file, which may then be deleted. -ESTALE if it is another than the one that is needed.
 */
int debug_info_give_supplement(const struct binary *binary, const char *path, struct diag *diag);

/*
 * Sets each of @units to the unit that holds the same item of @addresses, or to NULL if none does.
 * The description of a failure does not name the binary.
 *   -ENODATA  the binary has no DWARF, or some of it is in a file that is not at hand
 *   -ENOEXEC  the DWARF is malformed
 */
int debug_info_units(const struct binary *binary, const uint64_t *addresses, size_t count,
		     const struct unit **units, struct diag *diag);

/* What a unit says of one address. */
struct source_position {
	uint32_t scope; /* the innermost one, or SCOPE_NONE */
	uint32_t file, line, discriminator;
};

/* Looks up rising addresses in one unit, at little cost for each. */
struct unit_cursor {
	const struct unit *unit;
	size_t rows, spans; /* how many lie at or below the last address */
};

static inline struct unit_cursor unit_cursor_at(const struct unit *unit, uint64_t at)
{
	return (struct unit_cursor){
		unit, count_up_to(unit->lines.rows.items, unit->lines.rows.count, address, at),
		count_up_to(unit->scopes.spans.items, unit->scopes.spans.count, address, at)
	};
}

static inline struct source_position unit_cursor_move(struct unit_cursor *cursor, uint64_t address)
{
	const struct line_row *rows = cursor->unit->lines.rows.items;
	const struct scope_span *spans = cursor->unit->scopes.spans.items;
	struct line_row row = { 0 };

	while (cursor->rows < cursor->unit->lines.rows.count &&
	       rows[cursor->rows].address <= address)
		cursor->rows++;
	while (cursor->spans < cursor->unit->scopes.spans.count &&
	       spans[cursor->spans].address <= address)
		cursor->spans++;
	if (cursor->rows)
		row = rows[cursor->rows - 1];
	return (struct source_position){ cursor->spans ? spans[cursor->spans - 1].scope
						       : SCOPE_NONE,
					 row.file, row.line, row.discriminator };
}
