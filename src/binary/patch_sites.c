#include "binary/patch_sites.h"

#include "base/cursor.h"
#include "binary/state.h"

/* An entry starts with the site's address. Some tables have changed their entries' size over the
 * years, and the kernel's version is not to be trusted, so each form is tried. */
struct entry_form {
	uint8_t bytes;
	uint8_t length_at; /* of the site's length; 0 if the site is one instruction */
};

static const struct site_table {
	const char *start, *stop; /* the symbols around it */
	enum patch_kind kind;
	bool is_absolute; /* else an address is a 32-bit distance from the word that holds it */
	struct entry_form forms[3];
} tables[] = {
	{ "__start___jump_table", "__stop___jump_table", PATCH_STATIC_KEY, false, { { 16, 0 } } },
	{ "__return_sites", "__return_sites_end", PATCH_RETURN, false, { { 4, 0 } } },
	{ "__retpoline_sites", "__retpoline_sites_end", PATCH_ANY, false, { { 4, 0 } } },
	{ "__start_static_call_sites", "__stop_static_call_sites", PATCH_ANY, false, { { 8, 0 } } },
	{ "__start_mcount_loc", "__stop_mcount_loc", PATCH_ANY, true, { { 8, 0 } } },
	{ "__parainstructions", "__parainstructions_end", PATCH_ANY, true, { { 16, 9 } } },
	{ "__alt_instructions",
	  "__alt_instructions_end",
	  PATCH_ANY,
	  false,
	  { { 12, 10 }, { 14, 12 }, { 13, 10 } } },
};

/* The entries of one table. */
struct entries {
	const struct site_table *table;
	const uint8_t *bytes;
	uint64_t address, size;
};

static uint64_t address_of(const struct binary *binary, const char *name)
{
	struct namesakes namesakes = symbols_named(binary, name);
	const struct symbol *symbol = namesakes_next(&namesakes);

	return symbol ? symbol->address : 0;
}

static uint64_t read_address(const struct entries *entries, uint64_t at)
{
	if (entries->table->is_absolute)
		return load_u64(entries->bytes + at);
	return entries->address + at + (uint64_t)(int32_t)load_u32(entries->bytes + at);
}

static const uint8_t *code_at(const struct image *image, uint64_t address)
{
	const struct section *section = image_code_at(image, address);

	return section ? section_bytes_at(section, address) : NULL;
}

/* Under a wrong size, few of the addresses are in code. */
static const struct entry_form *choose_form(const struct image *image,
					    const struct entries *entries)
{
	const struct entry_form *forms = entries->table->forms, *best = forms;
	double best_share = 0;

	for (size_t i = 0; forms[1].bytes && i < ARRAY_SIZE(entries->table->forms); i++) {
		double share = 0;

		for (uint64_t at = 0; at + forms[i].bytes <= entries->size; at += forms[i].bytes)
			share += code_at(image, read_address(entries, at)) ? forms[i].bytes : 0;
		if (share > best_share) {
			best = &forms[i];
			best_share = share;
		}
	}
	return best;
}

static int add_sites(const struct image *image, const struct entries *entries,
		     struct patch_sites *out)
{
	const struct entry_form *form = choose_form(image, entries);

	for (uint64_t at = 0; at + form->bytes <= entries->size; at += form->bytes) {
		struct patch_site site = { .address = read_address(entries, at),
					   .kind = (uint8_t)entries->table->kind };
		const uint8_t *code = code_at(image, site.address);

		if (!code)
			continue;
		site.length = form->length_at ? entries->bytes[at + form->length_at]
					      : insn_decode(image->arch, code, 0).length;
		/* Where ftrace is given two nops, its call replaces the second. */
		if (entries->table->is_absolute && !form->length_at && image->arch->is_nop(code) &&
		    site.length == image->arch->insn_alignment)
			site.length *= 2;
		if (site.kind == PATCH_STATIC_KEY)
			site.target = read_address(entries, at + sizeof(int32_t));
		if (site.length && vec_push(out, site) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* A table that the kernel lacks has no entries. */
static struct entries find_entries(const struct binary *binary, const struct site_table *table)
{
	uint64_t start = address_of(binary, table->start), stop = address_of(binary, table->stop);
	const struct section *section = image_section_at(binary->image, start);

	if (!start || !section || !section->bytes ||
	    stop - start > section->address + section->size - start)
		return (struct entries){ .table = table };
	return (struct entries){ table, section_bytes_at(section, start), start, stop - start };
}

/* After a fault, the kernel may resume at an entry's second address. BOLT starts a block there. */
static int add_fixups(const struct binary *binary)
{
	static const struct site_table table = { .start = "__start___ex_table",
						 .stop = "__stop___ex_table",
						 .forms = { { 12, 0 } } };
	struct entries entries = find_entries(binary, &table);

	for (uint64_t at = 0; at + table.forms->bytes <= entries.size; at += table.forms->bytes)
		if (vec_push(&binary->state->entry_symbols,
			     read_address(&entries, at + sizeof(int32_t))) < 0)
			return -ENOMEM;
	return 0;
}

DEFINE_RISING_ORDER(compare_sites, struct patch_site, address)

/* Sites that overlap become one, of which nothing more is known. */
static void merge_overlaps(struct patch_sites *sites)
{
	size_t count = 0;

	vec_sort(sites, compare_sites);
	vec_foreach (site, sites) {
		struct patch_site *last = count ? &sites->items[count - 1] : NULL;

		if (!last || site->address - last->address >= last->length) {
			sites->items[count++] = *site;
			continue;
		}
		last->length =
			MAX(last->length, (uint32_t)(site->address - last->address) + site->length);
		last->kind = PATCH_ANY;
	}
	sites->count = count;
}

int patch_sites_read(const struct binary *binary, struct patch_sites *out)
{
	uint64_t start = address_of(binary, "__static_call_text_start");
	uint64_t length = address_of(binary, "__static_call_text_end") - start;
	struct patch_site trampolines = { .address = start, .length = (uint32_t)length };

	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		struct entries entries = find_entries(binary, &tables[i]);

		if (entries.size && add_sites(binary->image, &entries, out) < 0)
			return -ENOMEM;
	}
	if (start && length <= INT32_MAX && vec_push(out, trampolines) < 0)
		return -ENOMEM;
	merge_overlaps(out);
	out->entry_start = address_of(binary, "__entry_text_start");
	out->entry_end = address_of(binary, "__entry_text_end");
	return add_fixups(binary);
}

const struct patch_site *patch_site_at(const struct binary *binary, uint64_t address)
{
	const struct patch_sites *sites = &binary->state->patch_sites;
	size_t below = count_up_to(sites->items, sites->count, address, address);
	const struct patch_site *site = below ? &sites->items[below - 1] : NULL;

	return site && address - site->address < site->length ? site : NULL;
}

bool binary_is_entry_code(const struct binary *binary, uint64_t address)
{
	const struct patch_sites *sites = &binary->state->patch_sites;

	return address >= sites->entry_start && address < sites->entry_end;
}
