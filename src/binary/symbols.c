/* symbols.c - the symbol table in BOLT's order, with BOLT's numbers for local names. */
#include <xxhash.h>

#include "base/pages.h"
#include "base/parallel.h"
#include "base/writer.h"
#include "binary/state.h"

enum {
	HASH_TASK_SYMBOLS = 8192,
	/* Where equal addresses go in the sort key. */
	RANK_BITS = 2,
	FEW_NAMESAKES = 16,
	PREFETCH_AHEAD = 16,
	/* Symbols can share one long string, so their names may add up to more than the file. */
	MAX_NAME_BYTES_PER_FILE_BYTE = 16,
};

static uint64_t hash_name(const char *name, size_t length)
{
	return (uint32_t)XXH3_64bits(name, length);
}

/* The sort key drops the top bits. The order stays if they are all 0, or all 1 as in a kernel. */
static bool is_sortable(uint64_t address)
{
	uint64_t top = address >> (63 - RANK_BITS);

	return top == 0 || top == UINT64_MAX >> (63 - RANK_BITS);
}

static bool is_in_memory(const struct image *image, const Elf64_Sym *entry)
{
	const struct section *section;

	if (!entry->st_value || !is_sortable(entry->st_value) ||
	    ELF64_ST_TYPE(entry->st_info) == STT_FILE)
		return false;
	if (entry->st_shndx >= MIN(image->sections.count, SHN_LORESERVE))
		return entry->st_shndx == SHN_ABS;
	section = &image->sections.items[entry->st_shndx];
	if (ELF64_ST_TYPE(entry->st_info) == STT_SECTION && section_is_plt(section))
		return false;
	return (section->flags & SHF_ALLOC) && entry->st_value >= section->address &&
	       entry->st_size <= section->size &&
	       entry->st_value - section->address <= section->size - entry->st_size;
}

/* Functions come first at an address and sections last. */
static uint64_t sort_key(const Elf64_Sym *entry)
{
	int type = ELF64_ST_TYPE(entry->st_info);

	return entry->st_value << RANK_BITS | (type == STT_FUNC ? 0 : type == STT_SECTION ? 2 : 1);
}

/* $x or $d, which say where code and data start. */
static bool is_marker(const struct image *image, const struct symbol *symbol)
{
	const char *name = symbol->name;

	return image->arch->has_mapping_symbols && symbol->type == STT_NOTYPE && !symbol->size &&
	       name[0] == '$' && (name[1] == 'x' || name[1] == 'd') && (!name[2] || name[2] == '.');
}

static int note_marker(struct binary_state *state, const struct symbol *marker)
{
	const struct section *section = image_section_at(state->symbol_image, marker->address);
	size_t count = state->islands.count;
	bool is_inside = count && marker->address < state->islands.items[count - 1].end;

	if (marker->name[1] == 'x' && is_inside)
		state->islands.items[count - 1].end = marker->address;
	if (marker->name[1] == 'x' || is_inside || !section || !section_is_code(section))
		return 0;
	return vec_push(&state->islands,
			(struct island){ marker->address, section->address + section->size });
}

/* The value of @place holds the symbol's index and that of the FILE symbol before it. */
static struct symbol make_symbol(const struct image *image, const struct section *table,
				 const struct sort_pair *place)
{
	Elf64_Sym entry = symbol_table_entry(table, (uint32_t)place->value);
	struct symbol symbol = {
		.address = entry.st_value,
		.size = entry.st_size,
		.name = image_string(image, table->link, entry.st_name),
		.function = FUNCTION_NONE,
		.section = entry.st_shndx,
		.type = ELF64_ST_TYPE(entry.st_info),
	};

	if (symbol.type == STT_SECTION && !*symbol.name && entry.st_shndx != SHN_ABS)
		symbol.name = image->sections.items[entry.st_shndx].name;
	if (ELF64_ST_BIND(entry.st_info) != STB_LOCAL)
		return symbol;
	symbol.number = 1;
	symbol.unit = (uint32_t)(place->value >> 32);
	if (symbol.unit)
		symbol.file = image_string(image, table->link,
					   symbol_table_entry(table, symbol.unit).st_name);
	if (symbol.file && !*symbol.file)
		symbol.file = NULL;
	symbol.file_number = symbol.file && symbol.type == STT_FUNC;
	return symbol;
}

/* Like make_symbol(), for one of the dynamic symbols that complete MiniDebugInfo. */
static struct symbol make_dynamic_symbol(const struct binary *binary, uint32_t index)
{
	const struct minidebug *minidebug = &binary->state->minidebug;
	struct symbol symbol = make_symbol(minidebug->outer, minidebug->dynamic_table,
					   &(struct sort_pair){ .value = index });
	const struct image *inner = binary->state->symbol_image;
	const struct section *section = image_section_at(inner, symbol.address);

	symbol.section = section ? (uint16_t)(section - inner->sections.items) : SHN_ABS;
	return symbol;
}

static int read_sorted(struct binary *binary)
{
	const struct image *image = binary->state->symbol_image;
	const struct minidebug *minidebug = &binary->state->minidebug;
	const struct section *table = image->symbol_table;
	size_t total = symbol_table_count(table), count = 0;
	struct sort_pair *order =
		reallocarray(NULL, total + minidebug->dynamic_symbols.count + 1, sizeof(*order));
	int ret = -ENOMEM;

	if (!order)
		return -ENOMEM;
	pages_prefer_huge(order, total * sizeof(*order));
	for (uint64_t i = 1, unit = 0; i < total; i++) {
		Elf64_Sym entry = symbol_table_entry(table, i);

		if (ELF64_ST_TYPE(entry.st_info) == STT_FILE)
			unit = i;
		if (is_in_memory(image, &entry))
			order[count++] = (struct sort_pair){ sort_key(&entry), unit << 32 | i };
	}
	/* These are numbered on from the end of the table. */
	vec_foreach (index, &minidebug->dynamic_symbols) {
		Elf64_Sym entry = symbol_table_entry(minidebug->dynamic_table, *index);

		if (is_in_memory(minidebug->outer, &entry))
			order[count++] = (struct sort_pair){ sort_key(&entry), total + *index };
	}
	if (sort_pairs(order, count) < 0 || vec_reserve(&binary->symbols, count) < 0)
		goto out;
	pages_prefer_huge(binary->symbols.items, vec_bytes(&binary->symbols));
	for (size_t i = 0; i < count; i++) {
		uint32_t index = (uint32_t)order[i].value;
		struct symbol symbol = index < total ? make_symbol(image, table, &order[i])
						     : make_dynamic_symbol(binary, index - total);

		/* The table is not in the order of addresses. */
		if (i + PREFETCH_AHEAD < count)
			__builtin_prefetch(table->bytes +
					   MIN((uint32_t)order[i + PREFETCH_AHEAD].value, total) *
						   sizeof(Elf64_Sym));
		/* Reading the name of every symbol here would cost a cache miss each. */
		if (is_marker(image, &symbol)) {
			if (note_marker(binary->state, &symbol) < 0)
				goto out;
		} else if (!symbol.size && strcmp(symbol.name, "__hot_start") == 0) {
			binary->hot_start = symbol.address;
		} else if (!symbol.size && strcmp(symbol.name, "__hot_end") == 0) {
			binary->hot_end = symbol.address;
		} else {
			binary->symbols.items[binary->symbols.count++] = symbol;
		}
	}
	ret = 0;
out:
	free(order);
	return ret;
}

struct name_hashing {
	const struct binary *binary;
	_Atomic int64_t bytes_left;
};

size_t fragments_parent_length(const char *name, size_t length)
{
	size_t end = length;

	while (end && isdigit((unsigned char)name[end - 1]))
		end--;
	if (end < length && (!end || name[--end] != '.'))
		return 0;
	if (end <= 5 ||
	    (memcmp(name + end - 5, ".cold", 5) != 0 && memcmp(name + end - 5, ".warm", 5) != 0))
		return 0;
	return end - 5;
}

static int hash_names(void *context, size_t task, unsigned worker UNUSED)
{
	struct name_hashing *hashing = context;
	const struct binary *binary = hashing->binary;
	struct symbol *symbols = binary->symbols.items;
	size_t end = MIN((task + 1) * HASH_TASK_SYMBOLS, binary->symbols.count);
	int64_t bytes = 0, limit = hashing->bytes_left;

	for (size_t i = task * HASH_TASK_SYMBOLS; i < end && bytes <= limit; i++) {
		size_t length = strlen(symbols[i].name);

		__builtin_prefetch(symbols[MIN(i + 8, end - 1)].name);
		bytes += (int64_t)(length + (symbols[i].file_number ? strlen(symbols[i].file) : 0));
		symbols[i].is_fragment = fragments_parent_length(symbols[i].name, length);
		binary->state->symbols_by_name.items[i] =
			(struct sort_pair){ hash_name(symbols[i].name, length), i };
	}
	return atomic_fetch_sub(&hashing->bytes_left, bytes) < bytes ? -ENOEXEC : 0;
}

/* The nearest local symbol before @place, in @order, with the same name and, if asked, file. */
static const struct symbol *previous_namesake(const struct symbol *symbols,
					      const struct sort_pair *order,
					      const struct sort_pair *place, bool with_file)
{
	const struct symbol *symbol = &symbols[place->value];

	for (; place > order && place[-1].key == place->key; place--) {
		const struct symbol *other = &symbols[place[-1].value];

		if (other->number && strcmp(other->name, symbol->name) == 0 &&
		    (!with_file || strcmp(other->file, symbol->file) == 0))
			return other;
	}
	return NULL;
}

/* Gives out the N of name/N and of name/file/N. Only symbols that share a hash can have one
 * above 1. */
static int number_namesakes(struct binary *binary)
{
	const struct sort_pair *order = binary->state->symbols_by_name.items;
	struct symbol *symbols = binary->symbols.items;
	size_t count = binary->symbols.count;
	VEC(struct sort_pair) by_file = { 0 };
	const struct symbol *previous;
	int ret = -ENOMEM;

	for (size_t i = 0; i < count; i++) {
		struct symbol *symbol = &symbols[order[i].value];
		bool is_shared = (i && order[i - 1].key == order[i].key) ||
				 (i + 1 < count && order[i + 1].key == order[i].key);
		uint64_t key;

		if (!is_shared || !symbol->number)
			continue;
		previous = previous_namesake(symbols, order, &order[i], false);
		symbol->number = previous ? previous->number + 1 : 1;
		if (!symbol->file_number)
			continue;
		key = order[i].key << 32 | hash_name(symbol->file, strlen(symbol->file));
		if (vec_push(&by_file, (struct sort_pair){ key, order[i].value }) < 0)
			goto out;
	}
	ret = sort_pairs(by_file.items, by_file.count);
	if (ret < 0)
		goto out;
	vec_foreach (entry, &by_file) {
		previous = previous_namesake(symbols, by_file.items, entry, true);
		symbols[entry->value].file_number = previous ? previous->file_number + 1 : 1;
	}
out:
	vec_free(&by_file);
	return ret;
}

DEFINE_RISING_ORDER(compare_values, struct sort_pair, value)

/* Numbering needs namesakes by address; after it they are looked up by scope. A symbol with a
 * hash of its own is not touched, which saves a cache miss. */
static void order_by_scope(struct binary *binary)
{
	struct sort_pair *order = binary->state->symbols_by_name.items;
	size_t count = binary->symbols.count;

	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && order[end].key == order[first].key)
			end++;
		if (end - first == 1)
			continue;
		for (size_t i = first; i < end; i++)
			order[i].value |=
				(uint64_t)symbol_scope(&binary->symbols.items[order[i].value])
				<< 32;
		qsort(order + first, end - first, sizeof(*order), compare_values);
	}
}

int symbols_read(struct binary *binary, struct diag *diag)
{
	struct binary_state *state = binary->state;
	size_t file_size = state->symbol_image->file_size +
			   (state->minidebug.image ? binary->image->file_size : 0);
	struct name_hashing hashing = { binary, (int64_t)file_size * MAX_NAME_BYTES_PER_FILE_BYTE };
	size_t count;

	if (read_sorted(binary) < 0)
		return diag_nomem(diag);
	count = binary->symbols.count;
	if (vec_reserve(&state->symbols_by_name, count) < 0)
		return diag_nomem(diag);
	pages_prefer_huge(state->symbols_by_name.items, vec_bytes(&state->symbols_by_name));
	state->symbols_by_name.count = count;
	if (parallel_for(howmany(count, HASH_TASK_SYMBOLS), hash_names, &hashing) < 0)
		return diag_fail(diag, -ENOEXEC,
				 "its symbols' names add up to more than %d times its size",
				 MAX_NAME_BYTES_PER_FILE_BYTE);
	if (sort_pairs(state->symbols_by_name.items, count) < 0 || number_namesakes(binary) < 0)
		return diag_nomem(diag);
	order_by_scope(binary);
	return 0;
}

struct namesakes symbols_named(const struct binary *binary, const char *name)
{
	const struct sort_pair *order = binary->state->symbols_by_name.items;
	uint64_t hash = hash_name(name, strlen(name));
	size_t end = count_up_to(order, binary->symbols.count, key, hash), first = end;

	/* Most names are rare, and a second search would cost as much as the first. */
	while (first && order[first - 1].key == hash && end - first < FEW_NAMESAKES)
		first--;
	if (end - first == FEW_NAMESAKES)
		first = hash ? count_up_to(order, first, key, hash - 1) : 0;

	return (struct namesakes){ binary->symbols.items, name, end ? order + first : NULL,
				   end - first };
}

const struct symbol *namesakes_next(struct namesakes *namesakes)
{
	while (namesakes->count) {
		const struct symbol *symbol =
			&namesakes->symbols[(uint32_t)namesakes->order++->value];

		namesakes->count--;
		if (strcmp(symbol->name, namesakes->name) == 0)
			return symbol;
	}
	return NULL;
}

const struct symbol *namesakes_find(struct namesakes namesakes, uint32_t scope)
{
	const struct symbol *symbol;

	if (namesakes.count > 1 && scope != SCOPE_GLOBAL) {
		size_t below = count_up_to(namesakes.order, namesakes.count, value,
					   ((uint64_t)scope << 32) - 1);

		namesakes.order += below;
		namesakes.count -= below;
	}
	symbol = namesakes_next(&namesakes);
	return symbol && symbol_scope(symbol) == scope ? symbol : NULL;
}

size_t symbols_from(const struct binary *binary, uint64_t address)
{
	if (!address)
		return 0;
	return count_up_to(binary->symbols.items, binary->symbols.count, address, address - 1);
}

const char *symbol_full_name(const struct symbol *symbol, bool with_file, struct arena *arena)
{
	const char *prefix = starts_with(symbol->name, ".L") ? "PG" : "";
	char number[PUT_NUMBER_MAX + 2] = "/";

	if (!symbol->number)
		return *prefix ? arena_concat(arena, prefix, symbol->name) : symbol->name;
	*put_decimal(number + 1, with_file ? symbol->file_number : symbol->number) = '\0';
	if (with_file)
		return arena_concat(arena, prefix, symbol->name, "/", symbol->file, number);
	return arena_concat(arena, prefix, symbol->name, number);
}
