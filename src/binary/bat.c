/* bat.c - checks that a BAT section describes a binary. The section has no version field, and
 * may come from another file than the code. */
#include "binary/bat.h"

#include "binary/insn.h"
#include "binary/state.h"

/* How many more of a fragment's entries may miss a branch than hit one. */
#define MAX_MERGED_BLOCKS 4

/* A parent with more names, as folding gives it, is not checked by them. */
#define MAX_ALIASES 256

static bool has_name(const struct binary *binary, const struct function *function, const char *name,
		     size_t length)
{
	for (size_t i = symbols_from(binary, function->address);
	     i < binary->symbols.count && binary->symbols.items[i].address == function->address;
	     i++)
		if (strncmp(binary->symbols.items[i].name, name, length) == 0 &&
		    !binary->symbols.items[i].name[length])
			return true;
	return false;
}

/* LLVM 19 names the wrong parents when cold code lies below hot code. The symbols show it. */
static bool has_right_parent(const struct binary *binary, const struct function *fragment,
			     const struct function *parent)
{
	size_t first_alias = symbols_from(binary, parent->address);
	bool is_named = false;

	if (symbols_from(binary, parent->address + 1) - first_alias > MAX_ALIASES)
		return true;

	for (size_t i = symbols_from(binary, fragment->address);
	     i < binary->symbols.count && binary->symbols.items[i].address == fragment->address;
	     i++) {
		const char *name = binary->symbols.items[i].name;
		size_t length = fragments_parent_length(name);

		if (length && has_name(binary, parent, name, length))
			return true;
		is_named |= length > 0;
	}
	return !is_named || !parent->symbol;
}

/* Every entry is at an instruction. That says nothing where all have one length, but the entries
 * in the middle of blocks are also at calls, except where BOLT has merged blocks. */
static bool fits_code(const struct bat *bat, const struct bat_map *map, const struct arch *arch,
		      const struct function *function)
{
	const struct bat_entry *entry = bat_entries(bat, map), *end = entry + map->entry_count;
	size_t hits = 0, misses = 0;

	for (uint32_t at = 0; entry < end && entry->output_offset < function->size;) {
		struct insn insn = insn_decode(arch, function->code + at, 0);

		if (!insn.length)
			return true;
		if (entry->output_offset < at)
			return false;
		for (; entry < end && entry->output_offset == at; entry++) {
			bool is_inner = entry->is_branch && entry + 1 < end && entry[1].is_branch;

			hits += entry->is_branch && insn_is_branch(insn.kind);
			misses += is_inner && !insn_is_branch(insn.kind) && insn.length > 1;
		}
		at += insn.length;
	}
	return misses <= hits + MAX_MERGED_BLOCKS;
}

static int check_map(const struct bat *bat, const struct bat_map *map, const struct binary *binary,
		     struct diag *diag)
{
	const struct function *function = &binary->functions.items[map->function];
	uint32_t parent = bat_hot_map(bat, map)->function;

	if (!binary->image->has_bat && !fits_code(bat, map, binary->image->arch, function))
		return diag_fail(diag, -ESTALE,
				 "the symbols are of another variant: their BAT does not fit %s",
				 function->name);
	if (parent == FUNCTION_NONE ||
	    (map->parent != BAT_NONE &&
	     !has_right_parent(binary, function, &binary->functions.items[parent])))
		return diag_fail(diag, -ENOEXEC,
				 BAT_SECTION
				 " gives %s the wrong parent, as llvm-bolt 19 does with "
				 "--hot-functions-at-end; optimise with llvm-bolt 22",
				 function->name);
	return 0;
}

int bat_attach(struct bat *bat, const struct binary *binary, struct diag *diag)
{
	size_t strays = 0;

	bat->map_of_function = reallocarray(NULL, binary->functions.count + 1, sizeof(uint32_t));
	if (!bat->map_of_function)
		return diag_nomem(diag);
	memset(bat->map_of_function, 0xff, binary->functions.count * sizeof(uint32_t));
	vec_foreach (map, &bat->maps) {
		uint32_t function = binary_function_at(binary, map->address);

		if (function == FUNCTION_NONE ||
		    binary->functions.items[function].address != map->address) {
			strays++;
			continue;
		}
		map->function = function;
		if (bat->map_of_function[function] == BAT_NONE)
			bat->map_of_function[function] = (uint32_t)(map - bat->maps.items);
	}
	/* A function that BOLT emptied, or whose symbol was discarded, is no cause for doubt. */
	if (2 * strays > bat->maps.count)
		return diag_fail(diag, -ENOEXEC,
				 BAT_SECTION
				 " is in an unknown layout: %zu of its %zu maps are of no "
				 "function; optimise with llvm-bolt 19 to 22",
				 strays, bat->maps.count);
	vec_foreach (map, &bat->maps) {
		bool is_used =
			map->function != FUNCTION_NONE && bat_map_of(bat, map->function) == map;
		int ret = is_used ? check_map(bat, map, binary, diag) : 0;

		if (ret < 0)
			return ret;
	}
	return 0;
}
