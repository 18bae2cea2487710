/* relocation.h - reads the entries of a RELA section. */
#pragma once

#include <elf.h>

#include "binary/image.h"

struct relocation {
	uint64_t place;
	uint64_t target; /* the symbol's value plus the addend */
	uint32_t type;
	uint32_t name; /* the symbol's, as an offset in its string table */
};

static inline size_t relocation_count(const struct section *section)
{
	return section->type == SHT_RELA && section->bytes ? section->size / sizeof(Elf64_Rela) : 0;
}

static inline const struct section *relocation_symbols(const struct image *image,
						       const struct section *section)
{
	return &image->sections.items[section->link < image->sections.count ? section->link : 0];
}

static inline struct relocation relocation_at(const struct image *image,
					      const struct section *section, size_t index)
{
	const struct section *symbols = relocation_symbols(image, section);
	Elf64_Sym symbol = { 0 };
	Elf64_Rela entry;

	memcpy(&entry, section->bytes + index * sizeof(entry), sizeof(entry));
	if (symbols->bytes && ELF64_R_SYM(entry.r_info) < symbols->size / sizeof(symbol))
		memcpy(&symbol, symbols->bytes + ELF64_R_SYM(entry.r_info) * sizeof(symbol),
		       sizeof(symbol));
	return (struct relocation){ entry.r_offset, symbol.st_value + (uint64_t)entry.r_addend,
				    ELF64_R_TYPE(entry.r_info), symbol.st_name };
}
