/* bat.h - BOLT Address Translation: from offsets in a BOLTed binary to those in BOLT's input.
 *
 * A profile of an optimised binary must be applied to the original. With --enable-bat, llvm-bolt
 * writes a map for each fragment that it emits, with an entry for each block and branch. An offset
 * is translated through the last entry at or below it. The layout is that of LLVM 19 to 22.
 *
 * Threads: read-only once read.
 */
#pragma once

#include "base/sort.h"
#include "base/writer.h"
#include "binary/binary.h"

#define BAT_SECTION ".note.bolt_bat"
#define BAT_NONE UINT32_MAX

struct bat_entry {
	uint32_t output_offset;
	uint32_t input_offset : 31;
	uint32_t is_branch : 1; /* else it starts a block */
};

/* What an entry that starts a block says of the input block. */
struct bat_block {
	uint64_t hash;
	uint32_t index;
	uint32_t input_offset;
};

/* One fragment of a function. Offsets repeat where blocks were emptied or deleted. */
struct bat_map {
	uint64_t address;
	uint64_t hash; /* of the input function; a hot map's only, like the next two */
	uint32_t input_block_count;
	uint32_t first_secondary, secondary_count; /* input offsets of secondary entries */
	uint32_t parent;			   /* a cold map's hot map; BAT_NONE in a hot one */
	uint32_t next_fragment; /* from a hot map through its cold ones, to BAT_NONE */
	uint32_t skew;
	uint32_t first_entry, entry_count;
	uint32_t first_block, block_count;
	uint32_t function; /* in the binary that it is attached to, or FUNCTION_NONE */
};

struct bat {
	VEC(struct bat_map) maps; /* the hot ones, then the cold ones */
	VEC(struct bat_entry) entries;
	VEC(struct bat_block) blocks;
	VEC(uint32_t) secondaries;
	uint32_t *map_of_function; /* once attached; BAT_NONE for those that BOLT left alone */
};

/* Reads a whole section. -ENOEXEC if it is damaged or in another layout. */
int bat_read(const void *section, size_t size, struct bat **out, struct diag *diag);
void bat_free(struct bat *bat);

/* Writes the section as llvm-bolt does. */
void bat_write(const struct bat *bat, struct writer *out);

/* The section, from whichever of the binary's files has it. */
static inline const struct section *bat_section(const struct binary *binary)
{
	return image_section_named(binary->image->has_bat ? binary->image : binary->companion,
				   BAT_SECTION);
}

/* Ties the maps to the functions of @binary, and fails if they do not describe them. */
int bat_attach(struct bat *bat, const struct binary *binary, struct diag *diag);

/* Sets *@out to the function of @original that BOLT made the one at @index of, or to FUNCTION_NONE.
 * 0 or -ENOMEM. */
int bat_find_original(const struct binary *bolted, uint32_t index, const struct binary *original,
		      uint32_t *out);

/* The map of a function of the attached binary; NULL if it has none, or if @bat is NULL. */
static inline const struct bat_map *bat_map_of(const struct bat *bat, uint32_t function)
{
	if (!bat || bat->map_of_function[function] == BAT_NONE)
		return NULL;
	return &bat->maps.items[bat->map_of_function[function]];
}

static inline const struct bat_map *bat_hot_map(const struct bat *bat, const struct bat_map *map)
{
	return map->parent == BAT_NONE ? map : &bat->maps.items[map->parent];
}

/* Leads from a hot map through the cold maps of its function, and then to NULL. */
static inline const struct bat_map *bat_next_fragment(const struct bat *bat,
						      const struct bat_map *map)
{
	return map->next_fragment == BAT_NONE ? NULL : &bat->maps.items[map->next_fragment];
}

static inline const struct bat_entry *bat_entries(const struct bat *bat, const struct bat_map *map)
{
	return bat->entries.items + map->first_entry;
}

/* How many entries of @map lie at or below the output offset @offset. */
static inline uint32_t bat_entries_up_to(const struct bat *bat, const struct bat_map *map,
					 uint32_t offset)
{
	return (uint32_t)count_up_to(bat_entries(bat, map), map->entry_count, output_offset,
				     offset);
}

/* The input offset for @offset. A branch's source snaps to its entry, since BOLT may have
 * rewritten the instructions since. */
static inline uint32_t bat_translate(const struct bat *bat, const struct bat_map *map,
				     uint32_t offset, bool is_source)
{
	uint32_t below = bat_entries_up_to(bat, map, offset);
	const struct bat_entry *entry;

	if (!below)
		return offset;
	entry = &bat_entries(bat, map)[below - 1];
	return entry->input_offset + (is_source ? 0 : offset - entry->output_offset);
}
