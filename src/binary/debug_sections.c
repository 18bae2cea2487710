#include "binary/debug_sections.h"

#include <gelf.h>
#include <zlib.h>
#include <zstd.h>

#include "base/parallel.h"

#ifndef ELFCOMPRESS_ZSTD
#define ELFCOMPRESS_ZSTD 2
#endif

/* Real DWARF packs to a tenth at best. */
#define MAX_PACKING_RATIO 200
#define MAX_UNPACKED_BYTES ((uint64_t)16 << 30)

/* A table of section names: the empty name, and then one for each enum debug_section. */
static const char names[][20] = {
	"",
	".debug_info",
	".debug_line",
	".debug_str",
	".debug_abbrev",
	".debug_line_str",
	".debug_str_offsets",
	".debug_addr",
	".debug_ranges",
	".debug_rnglists",
};

/* In the older GNU way of packing, .debug_info becomes .zdebug_info. */
static const struct section *find_section(const struct image *image, enum debug_section which)
{
	const char *name = names[which + 1] + 1;

	vec_foreach (section, &image->sections)
		if (section->bytes && section->name[0] == '.' &&
		    strcmp(section->name + 1 + (section->name[1] == 'z'), name) == 0)
			return section;
	return NULL;
}

bool debug_sections_exist(const struct image *image)
{
	return find_section(image, DEBUG_INFO) && find_section(image, DEBUG_LINE);
}

struct packing {
	uint32_t method; /* ELFCOMPRESS_*, or 0 */
	uint64_t size;	 /* once unpacked */
	size_t header_bytes;
};

static struct packing packing_of(const struct section *section)
{
	const uint8_t *bytes = section->bytes;

	if ((section->flags & SHF_COMPRESSED) && section->size >= sizeof(Elf64_Chdr))
		return (struct packing){ load_u32(bytes + offsetof(Elf64_Chdr, ch_type)),
					 load_u64(bytes + offsetof(Elf64_Chdr, ch_size)),
					 sizeof(Elf64_Chdr) };
	if (section->name[1] == 'z' && section->size >= 12 && memcmp(bytes, "ZLIB", 4) == 0)
		return (struct packing){ ELFCOMPRESS_ZLIB, __builtin_bswap64(load_u64(bytes + 4)),
					 12 };
	return (struct packing){ 0 };
}

static bool unpack(const struct section *section, const struct packing *packing, uint8_t *out)
{
	const uint8_t *packed = section->bytes + packing->header_bytes;
	size_t packed_bytes = section->size - packing->header_bytes;
	uLongf size = packing->size;

	if (packing->method == ELFCOMPRESS_ZSTD)
		return ZSTD_decompress(out, size, packed, packed_bytes) == size;
	return packing->method == ELFCOMPRESS_ZLIB &&
	       uncompress(out, &size, packed, packed_bytes) == Z_OK && size == packing->size;
}

struct reading {
	struct debug_sections *sections;
	const struct image *image;
};

static int read_section(void *context, size_t index, unsigned worker UNUSED)
{
	const struct reading *reading = context;
	const struct section *section = find_section(reading->image, index);
	struct debug_bytes *out = &reading->sections->of[index];
	struct packing packing;

	if (!section)
		return 0;
	packing = packing_of(section);
	if (!packing.method) {
		*out = (struct debug_bytes){ section->bytes, section->size, NULL };
		return 0;
	}
	if (packing.size > MIN(MAX_UNPACKED_BYTES, MAX_PACKING_RATIO * reading->image->file_size))
		return -EFBIG;
	out->unpacked = malloc(packing.size + 1);
	if (!out->unpacked)
		return -ENOMEM;
	if (!unpack(section, &packing, out->unpacked))
		return -ENOEXEC;
	image_release(section->bytes, section->size);
	out->bytes = out->unpacked;
	out->size = packing.size;
	return 0;
}

static Elf_Scn *add_section(Elf *elf, uint32_t type, size_t name, const void *bytes, size_t size)
{
	GElf_Shdr header = { .sh_name = name * sizeof(*names), .sh_type = type, .sh_size = size };
	Elf_Scn *section = elf_newscn(elf);
	Elf_Data *data = section ? elf_newdata(section) : NULL;

	if (!data)
		return NULL;
	data->d_buf = (void *)bytes;
	data->d_size = size;
	return gelf_update_shdr(section, &header) ? section : NULL;
}

/* Starts a new file, which is never written, with sections that point to the bytes. */
static bool make_descriptor(struct debug_sections *sections)
{
	Elf64_Ehdr header = {
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			     EV_CURRENT },
		.e_type = ET_EXEC,
		.e_version = EV_CURRENT,
		.e_ehsize = sizeof(header),
		.e_shstrndx = 1,
	};
	int fd = open("/dev/null", O_WRONLY | O_CLOEXEC);

	if (fd < 0)
		return false;
	sections->elf = elf_begin(fd, ELF_C_WRITE, NULL);
	elf_cntl(sections->elf, ELF_C_FDDONE);
	close(fd);
	if (!gelf_newehdr(sections->elf, ELFCLASS64) || !gelf_update_ehdr(sections->elf, &header) ||
	    !add_section(sections->elf, SHT_STRTAB, 0, names, sizeof(names)))
		return false;
	for (size_t i = 0; i < DEBUG_SECTION_COUNT; i++) {
		const struct debug_bytes *bytes = &sections->of[i];

		if (bytes->size &&
		    !add_section(sections->elf, SHT_PROGBITS, i + 1, bytes->bytes, bytes->size))
			return false;
	}
	return true;
}

int debug_sections_read(struct debug_sections *sections, const struct image *image,
			struct diag *diag)
{
	struct reading reading = { sections, image };
	int ret = parallel_for(DEBUG_SECTION_COUNT, read_section, &reading);

	if (ret == -EFBIG)
		return malformed_dwarf(diag,
				       "a section unpacks to over 16 GiB, or %d times the file",
				       MAX_PACKING_RATIO);
	if (ret == -ENOEXEC)
		return malformed_dwarf(diag, "a compressed section does not unpack");
	if (ret < 0 || !make_descriptor(sections))
		return diag_nomem(diag);
	for (size_t i = 0; i < DEBUG_SECTION_COUNT; i++) {
		const struct debug_bytes *bytes = &sections->of[i];

		sections->heap_bytes += bytes->unpacked ? bytes->size : 0;
		if ((i == DEBUG_STR || i == DEBUG_LINE_STR) && bytes->size &&
		    bytes->bytes[bytes->size - 1])
			return malformed_dwarf(diag, "%s ends within a string", names[i + 1]);
	}
	return 0;
}

void debug_sections_free(struct debug_sections *sections)
{
	elf_end(sections->elf);
	for (size_t i = 0; i < DEBUG_SECTION_COUNT; i++)
		free(sections->of[i].unpacked);
	*sections = (struct debug_sections){ 0 };
}

Dwarf *debug_sections_open(const struct debug_sections *sections)
{
	return dwarf_begin_elf(sections->elf, DWARF_C_READ, NULL);
}

void debug_sections_release(const struct debug_sections *sections)
{
	for (size_t i = 0; i < DEBUG_SECTION_COUNT; i++)
		if (!sections->of[i].unpacked)
			image_release(sections->of[i].bytes, sections->of[i].size);
}
