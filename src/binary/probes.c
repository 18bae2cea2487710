#include "binary/probes.h"

#include "base/cursor.h"
#include "base/openssl.h"
#include "base/sort.h"

#define MAX_DEPTH 1000

/* The byte after a probe's index. */
#define TYPE_MASK 0x0f	       /* 0 for a block; the others are calls */
#define IS_SENTINEL 0x20       /* no probe: it names the symbol that the addresses start from */
#define HAS_DISCRIMINATOR 0x40 /* which follows the address */
#define IS_RELATIVE 0x80       /* to the address before */

VEC_STRUCT(guid_table, struct sort_pair);

struct reader {
	struct probes *probes;
	const struct binary *binary;
	const bool *is_wanted;
	const struct section *descriptions;
	struct guid_table described; /* to the offset of the description */
	struct guid_table symbols;   /* to a wanted function */
	struct guid_table canonical; /* the same, without the symbols' suffixes */
	EVP_MD *md5;
	struct cursor cursor;
	const struct function *function; /* that the probes lie in; NULL if it is not wanted */
	uint64_t address;
	bool is_skipping; /* the tree is that of a function which is not wanted */
};

size_t canonical_name_length(const char *symbol)
{
	static const char suffixes[][7] = { ".llvm.", ".part." };
	size_t length = strlen(symbol);

	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		const char *dot = memrchr(symbol, '.', length);

		if (dot && dot - symbol >= 5 && starts_with(dot - 5, suffixes[i]))
			length = (size_t)(dot - 5 - symbol);
	}
	return length;
}

static const struct section *find_section(const struct binary *binary, const char *name)
{
	const struct section *section = image_section_named(binary->image, name);

	if ((!section || !section->bytes) && binary->companion)
		section = image_section_named(binary->companion, name);
	return section && section->bytes ? section : NULL;
}

bool probes_exist(const struct binary *binary)
{
	return find_section(binary, ".pseudo_probe") && find_section(binary, ".pseudo_probe_desc");
}

static int guid_of(const struct reader *reader, const char *name, size_t length, uint64_t *out)
{
	uint8_t digest[EVP_MAX_MD_SIZE];

	if (!openssl.EVP_Digest(name, length, digest, NULL, reader->md5, NULL))
		return -ENOMEM;
	*out = load_u64(digest);
	return 0;
}

static const struct sort_pair *look_up(const struct guid_table *table, uint64_t guid)
{
	return sort_pairs_find(table->items, table->count, guid);
}

static int index_descriptions(struct reader *reader)
{
	const struct section *section = reader->descriptions;
	struct cursor cursor = cursor_over(section->bytes, section->size);

	while (cursor_left(&cursor)) {
		uint64_t guid = cursor_uint(&cursor, 8),
			 offset = section->size - cursor_left(&cursor);

		cursor_take(&cursor, 8);
		cursor_take(&cursor, cursor_uleb(&cursor));
		if (vec_push(&reader->described, (struct sort_pair){ guid, offset }) < 0)
			return -ENOMEM;
	}
	if (cursor.failed)
		return -ENOEXEC;
	return sort_pairs(reader->described.items, reader->described.count);
}

/* Sets the name and checksum of @node; the name stays NULL if @guid has no description. */
static int describe(struct reader *reader, uint64_t guid, struct probe_node *node)
{
	const struct sort_pair *found = look_up(&reader->described, guid);
	struct cursor cursor;
	uint64_t length;
	char *name;

	if (!found)
		return 0;
	cursor = cursor_over(reader->descriptions->bytes + found->value,
			     reader->descriptions->size - found->value);
	node->checksum = cursor_uint(&cursor, 8);
	length = cursor_uleb(&cursor);
	name = strndup((const char *)cursor.at, length);
	node->name = name ? arena_concat(&reader->probes->names, name) : NULL;
	free(name);
	return node->name ? 0 : -ENOMEM;
}

static int index_symbols(struct reader *reader)
{
	vec_foreach (symbol, &reader->binary->symbols) {
		struct sort_pair entry = { .value = symbol->function }, canonical = entry;
		struct probe_node node = { 0 };

		if (symbol->function == FUNCTION_NONE || !reader->is_wanted[symbol->function])
			continue;
		if (guid_of(reader, symbol->name, strlen(symbol->name), &entry.key) < 0 ||
		    guid_of(reader, symbol->name, canonical_name_length(symbol->name),
			    &canonical.key) < 0)
			return -ENOMEM;
		if (vec_push(&reader->symbols, entry) < 0 ||
		    vec_push(&reader->canonical, canonical) < 0 ||
		    describe(reader, canonical.key, &node) < 0)
			return -ENOMEM;
		if (node.name)
			reader->probes->function_names[symbol->function] = node.name;
	}
	if (sort_pairs(reader->canonical.items, reader->canonical.count) < 0)
		return -ENOMEM;
	return sort_pairs(reader->symbols.items, reader->symbols.count);
}

static void start_at_symbol(struct reader *reader, uint64_t guid)
{
	const struct sort_pair *found = look_up(&reader->symbols, guid);

	reader->function = found ? &reader->binary->functions.items[found->value] : NULL;
	reader->address = found ? reader->function->address : 0;
}

/* LLVM 15 and older give each function's first probe a whole address. */
static void start_at_address(struct reader *reader, uint64_t address)
{
	uint32_t index = binary_function_at(reader->binary, address);
	bool is_wanted = index != FUNCTION_NONE && reader->is_wanted[index];

	reader->function = is_wanted ? &reader->binary->functions.items[index] : NULL;
	reader->address = address;
}

static int read_probe(struct reader *reader, uint32_t node)
{
	struct cursor *cursor = &reader->cursor;
	struct probe probe = { .node = node, .index = (uint32_t)cursor_uleb(cursor) };
	uint64_t flags = cursor_uint(cursor, 1);

	if (flags & IS_RELATIVE)
		reader->address += (uint64_t)cursor_sleb(cursor);
	else if (flags & IS_SENTINEL)
		start_at_symbol(reader, cursor_uint(cursor, 8));
	else
		start_at_address(reader, cursor_uint(cursor, 8));
	if (flags & HAS_DISCRIMINATOR)
		probe.discriminator = (uint32_t)cursor_uleb(cursor);
	if ((flags & IS_SENTINEL) || reader->is_skipping || !reader->function ||
	    !function_holds(reader->function, reader->address))
		return 0;
	probe.address = reader->address;
	probe.is_call = flags & TYPE_MASK;
	return vec_push(&reader->probes->all, probe);
}

/* Reads a node and those within it, and keeps them only if they have a wanted probe. */
static int read_node(struct reader *reader, struct probe_node node, unsigned depth)
{
	struct probes *probes = reader->probes;
	struct cursor *cursor = &reader->cursor;
	uint64_t guid = cursor_uint(cursor, 8), probe_count = cursor_uleb(cursor);
	uint64_t inlinee_count = cursor_uleb(cursor);
	uint32_t index = (uint32_t)probes->nodes.count;
	size_t probes_before = probes->all.count;

	if (depth > MAX_DEPTH)
		return -ENOEXEC;
	if (!depth) {
		start_at_symbol(reader, guid);
		reader->is_skipping = !look_up(&reader->canonical, guid);
	}
	if (vec_push(&probes->nodes, node) < 0)
		return -ENOMEM;
	for (; probe_count && !cursor->failed; probe_count--)
		if (read_probe(reader, index) < 0)
			return -ENOMEM;
	for (; inlinee_count && !cursor->failed; inlinee_count--) {
		struct probe_node inlinee = { .parent = index,
					      .call_index = (uint32_t)cursor_uleb(cursor) };
		int ret = read_node(reader, inlinee, depth + 1);

		if (ret < 0)
			return ret;
	}
	if (probes->all.count > probes_before)
		return describe(reader, guid, &probes->nodes.items[index]);
	probes->nodes.count = index;
	return 0;
}

static int read_sections(struct reader *reader)
{
	int ret = index_descriptions(reader);

	if (ret < 0)
		return ret;
	ret = index_symbols(reader);
	while (ret == 0 && cursor_left(&reader->cursor))
		ret = read_node(reader, (struct probe_node){ .parent = PROBE_NODE_NONE }, 0);
	return reader->cursor.failed ? -ENOEXEC : ret;
}

int probes_read(struct probes *probes, const struct binary *binary, const bool *is_wanted,
		struct diag *diag)
{
	const struct section *trees = find_section(binary, ".pseudo_probe");
	struct reader reader = { probes, binary, is_wanted,
				 .descriptions = find_section(binary, ".pseudo_probe_desc") };
	int ret = openssl_load(diag);

	if (ret < 0)
		return ret;
	if (!trees || !reader.descriptions)
		return diag_fail(diag, -ENOEXEC, "it has no pseudo-probes");
	reader.cursor = cursor_over(trees->bytes, trees->size);
	probes->function_names = calloc(binary->functions.count + 1, sizeof(char *));
	reader.md5 = openssl.EVP_MD_fetch(NULL, "MD5", "-fips");
	ret = probes->function_names && reader.md5 ? read_sections(&reader) : -ENOMEM;
	openssl.EVP_MD_free(reader.md5);
	vec_free(&reader.described);
	vec_free(&reader.symbols);
	vec_free(&reader.canonical);
	if (ret == -ENOEXEC)
		return diag_fail(diag, ret, "its pseudo-probes are cut short, or nest over %d deep",
				 MAX_DEPTH);
	return ret < 0 ? diag_nomem(diag) : 0;
}

void probes_free(struct probes *probes)
{
	vec_free(&probes->nodes);
	vec_free(&probes->all);
	free(probes->function_names);
	arena_free(&probes->names);
}
