/*
 * bat.c - reads and writes .note.bolt_bat, and checks that it describes a binary.
 *
 * The note holds a table of hot records and then one of cold records, each after its count.
 * Numbers are ULEB128 unless marked. A delta (+) may be negative, and wraps round.
 *
 *	hot:	+address, u64 hash, input blocks, K; entries; K times +secondary entry
 *	cold:	+address, +parent, skew; entries
 *	entries: N, Q, the branch flags of the first Q as bits; then N times
 *		 +address, and after the first Q: SLEB128 +(input offset * 2 + branch flag),
 *		 and unless it is a branch: u64 hash, +block index
 *
 * The first Q entries have the input offset output offset + skew. One running address serves all
 * records and entries of both tables.
 *
 * The note has no version field, and may come from another file than the code. So bat_attach()
 * compares it with the binary's functions, instructions and symbols before it is trusted.
 */
#include "binary/bat.h"

#include "base/cursor.h"
#include "binary/state.h"

#define NOTE_TYPE 1

/* How many more of a fragment's entries may miss a branch than hit one. */
#define MAX_MERGED_BLOCKS 4

/* A parent with more names, as folding gives it, is not checked by them. */
#define MAX_ALIASES 256

static const char note_name[8] = "BOLT";

/* What carries over from one record to the next. */
struct running {
	uint64_t address;
	uint64_t parent;
};

static uint32_t read_u32(struct cursor *cursor, uint64_t limit)
{
	uint64_t value = cursor_uleb(cursor);

	if (value <= MIN(limit, UINT32_MAX))
		return (uint32_t)value;
	cursor_fail(cursor);
	return 0;
}

/* Each counted thing takes a byte at least, which bounds what is allocated for it. */
static uint32_t read_count(struct cursor *cursor)
{
	return read_u32(cursor, cursor_left(cursor));
}

static int read_entries(struct bat *bat, struct bat_map *map, struct cursor *cursor,
			struct running *running)
{
	uint32_t count = read_count(cursor), equal_count = read_u32(cursor, count);
	const uint8_t *flags = cursor_take(cursor, howmany((uint64_t)equal_count, 8));
	uint64_t value = 0, block_index = 0, previous = 0;

	/* One more, so that bat_entries() never adds to a null pointer. */
	if (vec_reserve(&bat->entries, (size_t)count + 1) < 0 ||
	    vec_reserve(&bat->blocks, count) < 0)
		return -ENOMEM;
	map->first_entry = (uint32_t)bat->entries.count;
	map->first_block = (uint32_t)bat->blocks.count;
	for (uint32_t i = 0; i < count && !cursor->failed; i++) {
		uint64_t offset = (running->address += cursor_uleb(cursor)) - map->address;
		struct bat_entry *entry = &bat->entries.items[bat->entries.count++];

		if (i < equal_count)
			value = (offset + map->skew) * 2 + (flags[i / 8] >> i % 8 & 1);
		else
			value += (uint64_t)cursor_sleb(cursor);
		*entry = (struct bat_entry){ (uint32_t)offset, (uint32_t)value / 2, value & 1 };
		if (!entry->is_branch) {
			uint64_t hash = cursor_uint(cursor, 8);

			block_index += cursor_uleb(cursor);
			bat->blocks.items[bat->blocks.count++] =
				(struct bat_block){ hash, (uint32_t)block_index,
						    entry->input_offset };
		}
		if (offset < previous || (offset | value | block_index) > UINT32_MAX)
			cursor_fail(cursor);
		previous = offset;
	}
	map->entry_count = (uint32_t)bat->entries.count - map->first_entry;
	map->block_count = (uint32_t)bat->blocks.count - map->first_block;
	return 0;
}

/* @hot_count is BAT_NONE for a hot record. */
static int read_map(struct bat *bat, struct cursor *cursor, struct running *running,
		    uint32_t hot_count)
{
	struct bat_map map = {
		.address = running->address += cursor_uleb(cursor),
		.first_secondary = (uint32_t)bat->secondaries.count,
		.parent = BAT_NONE,
		.next_fragment = BAT_NONE,
		.function = FUNCTION_NONE,
	};

	if (hot_count == BAT_NONE) {
		map.hash = cursor_uint(cursor, 8);
		map.input_block_count = read_u32(cursor, UINT32_MAX);
		map.secondary_count = read_count(cursor);
	} else {
		running->parent += cursor_uleb(cursor);
		map.parent = (uint32_t)running->parent;
		map.skew = read_u32(cursor, UINT32_MAX);
		if (running->parent >= hot_count)
			cursor_fail(cursor);
	}
	if (read_entries(bat, &map, cursor, running) < 0 ||
	    vec_reserve(&bat->secondaries, map.secondary_count) < 0)
		return -ENOMEM;
	for (uint32_t i = 0, offset = 0; i < map.secondary_count; i++) {
		offset += read_u32(cursor, UINT32_MAX - offset);
		bat->secondaries.items[bat->secondaries.count++] = offset;
	}
	if (map.parent != BAT_NONE && !cursor->failed) {
		map.next_fragment = bat->maps.items[map.parent].next_fragment;
		bat->maps.items[map.parent].next_fragment = (uint32_t)bat->maps.count;
	}
	return vec_push(&bat->maps, map);
}

static int read_tables(struct bat *bat, struct cursor *cursor)
{
	struct running running = { 0 };
	uint32_t hot_count = BAT_NONE;

	for (int table = 0; table < 2; table++) {
		for (uint32_t left = read_count(cursor); left && !cursor->failed; left--)
			if (read_map(bat, cursor, &running, hot_count) < 0)
				return -ENOMEM;
		hot_count = (uint32_t)bat->maps.count;
	}
	return cursor->failed || cursor_left(cursor) ? -ENOEXEC : 0;
}

int bat_read(const void *section, size_t size, struct bat **out, struct diag *diag)
{
	struct cursor note = cursor_over(section, size);
	const uint8_t *header = cursor_take(&note, sizeof(Elf64_Nhdr) + sizeof(note_name));
	size_t payload_bytes = header ? load_u32(header + 4) : 0;
	struct cursor payload = cursor_over(note.at, payload_bytes);
	struct bat *bat;
	int ret;

	if (!header || payload_bytes > cursor_left(&note))
		return diag_fail(diag, -ENOEXEC, BAT_SECTION " is cut short");
	if (load_u32(header) != strlen(note_name) + 1 || load_u32(header + 8) != NOTE_TYPE ||
	    memcmp(header + sizeof(Elf64_Nhdr), note_name, strlen(note_name) + 1) != 0)
		return diag_fail(diag, -ENOEXEC, BAT_SECTION " is not a BAT note");
	bat = calloc(1, sizeof(*bat));
	ret = bat ? read_tables(bat, &payload) : -ENOMEM;
	if (ret == 0) {
		*out = bat;
		return 0;
	}
	bat_free(bat);
	if (ret == -ENOMEM)
		return diag_nomem(diag);
	return diag_fail(diag, ret,
			 BAT_SECTION " is damaged, or in an unknown layout; optimise with "
				     "llvm-bolt 19 to 22 and --enable-bat");
}

void bat_free(struct bat *bat)
{
	if (!bat)
		return;
	vec_free(&bat->maps);
	vec_free(&bat->entries);
	vec_free(&bat->blocks);
	vec_free(&bat->secondaries);
	free(bat->map_of_function);
	free(bat);
}

/* Writes how many leading entries need no input offset of their own, and their flags. */
static uint32_t write_equal_entries(const struct bat *bat, const struct bat_map *map,
				    struct writer *out)
{
	const struct bat_entry *entries = bat_entries(bat, map);
	uint32_t count = 0;

	while (count < map->entry_count &&
	       entries[count].input_offset == (uint64_t)entries[count].output_offset + map->skew)
		count++;
	writer_uleb(out, count);
	for (uint32_t first = 0; first < count; first += 8) {
		uint8_t flags = 0;

		for (uint32_t i = first; i < MIN(first + 8, count); i++)
			flags |= entries[i].is_branch << i % 8;
		writer_bytes(out, &flags, 1);
	}
	return count;
}

static void write_entries(const struct bat *bat, const struct bat_map *map, struct writer *out,
			  struct running *running)
{
	size_t next_block = map->first_block;
	uint64_t value = 0, block_index = 0;
	uint32_t equal_count;

	writer_uleb(out, map->entry_count);
	equal_count = write_equal_entries(bat, map, out);
	for (uint32_t i = 0; i < map->entry_count; i++) {
		const struct bat_entry *entry = &bat_entries(bat, map)[i];
		uint64_t next_value = (uint64_t)entry->input_offset * 2 + entry->is_branch;

		writer_uleb(out, map->address + entry->output_offset - running->address);
		running->address = map->address + entry->output_offset;
		if (i >= equal_count)
			writer_sleb(out, (int64_t)(next_value - value));
		value = next_value;
		if (!entry->is_branch) {
			const struct bat_block *block = &bat->blocks.items[next_block++];

			writer_bytes(out, &block->hash, sizeof(block->hash));
			writer_uleb(out, block->index - block_index);
			block_index = block->index;
		}
	}
}

static void write_map(const struct bat *bat, const struct bat_map *map, struct writer *out,
		      struct running *running)
{
	writer_uleb(out, map->address - running->address);
	running->address = map->address;
	if (map->parent == BAT_NONE) {
		writer_bytes(out, &map->hash, sizeof(map->hash));
		writer_uleb(out, map->input_block_count);
		writer_uleb(out, map->secondary_count);
	} else {
		writer_uleb(out, map->parent - running->parent);
		running->parent = map->parent;
		writer_uleb(out, map->skew);
	}
	write_entries(bat, map, out, running);
	for (uint32_t i = 0, offset = 0; i < map->secondary_count; i++) {
		writer_uleb(out, bat->secondaries.items[map->first_secondary + i] - offset);
		offset = bat->secondaries.items[map->first_secondary + i];
	}
}

void bat_write(const struct bat *bat, struct writer *out)
{
	Elf64_Nhdr header = { .n_namesz = strlen(note_name) + 1, .n_type = NOTE_TYPE };
	struct running running = { 0 };
	struct writer payload = { 0 };
	size_t hot_count = 0;

	while (hot_count < bat->maps.count && bat->maps.items[hot_count].parent == BAT_NONE)
		hot_count++;
	writer_uleb(&payload, hot_count);
	for (size_t i = 0; i < hot_count; i++)
		write_map(bat, &bat->maps.items[i], &payload, &running);
	writer_uleb(&payload, bat->maps.count - hot_count);
	for (size_t i = hot_count; i < bat->maps.count; i++)
		write_map(bat, &bat->maps.items[i], &payload, &running);
	header.n_descsz = (uint32_t)payload.length;
	writer_bytes(&payload, "\0\0\0", -payload.length % 4);
	writer_bytes(out, &header, sizeof(header));
	writer_bytes(out, note_name, sizeof(note_name));
	writer_append(out, &payload);
	writer_free(&payload);
}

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
		size_t length = fragments_parent_length(name, strlen(name));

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

int bat_find_original(const struct binary *bolted, uint32_t index, const struct binary *original,
		      uint32_t *out)
{
	const struct bat_map *map = bat_map_of(bolted->bat, index);
	const struct function *function =
		&bolted->functions.items[map ? bat_hot_map(bolted->bat, map)->function : index];

	if (binary_function_named(original, function->printed_name, out) < 0)
		return -ENOMEM;
	/* A function without a map must be as it was. */
	if (*out != FUNCTION_NONE && !map && original->functions.items[*out].size != function->size)
		*out = FUNCTION_NONE;
	return 0;
}
