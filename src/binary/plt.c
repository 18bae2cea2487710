/* plt.c - names PLT slots after the functions that they lead to. */
#include "binary/relocation.h"
#include "binary/state.h"

/* Room for the names of a million slots. */
#define MAX_PLT_NAME_BYTES ((size_t)128 << 20)

struct plt {
	struct binary *binary;
	struct plt_slots *slots;
	size_t max_name_bytes;	     /* any number of slots can lead to one long name */
	VEC(struct sort_pair) words; /* GOT address; section << 32 | relocation */
};

/* Without a dynamic section, BOLT reads .rela.dyn alone. */
static int list_got_words(struct plt *plt)
{
	const struct image *image = plt->binary->image;
	bool is_dynamic = image_section_named(image, ".dynamic");

	vec_foreach (section, &image->sections) {
		uint64_t number = (uint64_t)(section - image->sections.items);

		if (!(section->flags & SHF_ALLOC) ||
		    !(is_dynamic || strcmp(section->name, ".rela.dyn") == 0))
			continue;
		for (size_t i = 0; i < MIN(relocation_count(section), UINT32_MAX); i++) {
			struct relocation entry = relocation_at(image, section, i);

			if ((entry.name || entry.type == image->arch->irelative_relocation) &&
			    vec_push(&plt->words,
				     (struct sort_pair){ entry.place, number << 32 | i }) < 0)
				return -ENOMEM;
		}
	}
	return sort_pairs(plt->words.items, plt->words.count);
}

/* A function that this binary defines goes by the first name at its address. */
static const char *imported_name(struct binary *binary, const char *name)
{
	const struct symbol *symbol = namesakes_find(symbols_named(binary, name), SCOPE_GLOBAL);

	if (!symbol)
		return name;
	return symbol_full_name(&binary->symbols.items[symbols_from(binary, symbol->address)],
				false, &binary->state->names);
}

/* What the GOT word at @word leads to: "" if that is unknown, NULL when out of memory. */
static const char *destination_name(const struct plt *plt, uint64_t word)
{
	size_t below = count_up_to(plt->words.items, plt->words.count, key, word);
	const struct image *image = plt->binary->image;
	const struct function *resolver;
	const struct section *section;
	struct relocation entry;

	if (!below || plt->words.items[below - 1].key != word)
		return "";
	section = &image->sections.items[plt->words.items[below - 1].value >> 32];
	entry = relocation_at(image, section, (uint32_t)plt->words.items[below - 1].value);
	if (entry.name)
		return imported_name(
			plt->binary,
			image_string(image, relocation_symbols(image, section)->link, entry.name));
	resolver = functions_starting_at(plt->binary, plt->binary->functions.count, entry.target);
	return resolver ? resolver->name : "";
}

static int add_slot(struct plt *plt, const struct section *section, uint64_t offset,
		    const char *head, const char *tail)
{
	struct plt_slot slot = { section, offset,
				 arena_concat(&plt->binary->state->names, head, tail) };

	return slot.name ? vec_push(plt->slots, slot) : -ENOMEM;
}

static int read_section(struct plt *plt, const struct section *section)
{
	bool has_first = false;

	for (uint64_t offset = 0, length; offset < section->size; offset += length) {
		uint64_t word = 0;
		const char *name;

		length = plt->binary->image->arch->read_plt_slot(section, offset, &word);
		name = destination_name(plt, word);
		if (plt->binary->state->names.total_bytes > plt->max_name_bytes)
			return -ENOEXEC;
		if (!name || (*name && add_slot(plt, section, offset, name, "@PLT") < 0))
			return -ENOMEM;
		has_first |= *name && !offset;
	}
	return has_first ? 0 : add_slot(plt, section, 0, "__BOLT_PSEUDO_", section->name);
}

int plt_read(struct binary *binary, struct plt_slots *slots, struct diag *diag)
{
	struct plt plt = { .binary = binary,
			   .slots = slots,
			   .max_name_bytes =
				   binary->state->names.total_bytes + MAX_PLT_NAME_BYTES };
	int ret = list_got_words(&plt);

	if (ret < 0)
		goto out;
	vec_foreach (section, &binary->image->sections) {
		if (!section->bytes || !section_is_plt(section))
			continue;
		ret = read_section(&plt, section);
		if (ret < 0)
			break;
	}
out:
	vec_free(&plt.words);
	if (ret == -ENOEXEC)
		return diag_fail(diag, ret, "the names of its PLT slots take more than %zu MiB",
				 MAX_PLT_NAME_BYTES >> 20);
	return ret < 0 ? diag_nomem(diag) : 0;
}
