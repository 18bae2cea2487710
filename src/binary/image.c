#include "binary/image.h"

#include <gelf.h>
#include <xxhash.h>

#include "base/parallel.h"
#include "base/sort.h"

/* Ids are stored, so the way that content is hashed must never change. */
#define HASH_PIECE_BYTES ((uint64_t)1 << 20)

struct image_file {
	uint8_t *bytes; /* the mapping, with IMAGE_CODE_SLACK after the file */
	Elf *elf;
	bool is_linked; /* else it may be a supplement that dwz made, which has no addresses */
	VEC(struct sort_pair) by_address; /* allocated sections: address, index */
};

#define malformed(diag, ...) diag_fail(diag, -ENOEXEC, "malformed ELF file: " __VA_ARGS__)
#define not_linked(diag) diag_fail(diag, -ENOEXEC, "not a linked executable or shared object")

bool section_is_code(const struct section *section)
{
	return (section->flags & SHF_ALLOC) && (section->flags & SHF_EXECINSTR);
}

bool section_is_plt(const struct section *section)
{
	const char *name = section->name;

	return section_is_code(section) &&
	       (strcmp(name, ".plt") == 0 || strcmp(name, ".iplt") == 0 ||
		strcmp(name, ".plt.got") == 0 || strcmp(name, ".plt.sec") == 0);
}

const struct section *image_section_named(const struct image *image, const char *name)
{
	vec_foreach (section, &image->sections)
		if (strcmp(section->name, name) == 0)
			return section;
	return NULL;
}

const struct section *image_section_at(const struct image *image, uint64_t address)
{
	const struct sort_pair *order = image->file->by_address.items;
	size_t below = count_up_to(order, image->file->by_address.count, key, address);
	const struct section *section;

	if (!below)
		return NULL;
	section = &image->sections.items[order[below - 1].value];
	return address - section->address < section->size ? section : NULL;
}

const struct section *image_code_at(const struct image *image, uint64_t address)
{
	const struct section *section = image_section_at(image, address);

	return section && section->bytes && section_is_code(section) ? section : NULL;
}

const char *image_string(const struct image *image, uint32_t table, uint64_t offset)
{
	const struct section *strings;

	if (table >= image->sections.count)
		return "";
	strings = &image->sections.items[table];
	if (!strings->bytes || offset >= strings->size || strings->bytes[strings->size - 1])
		return "";
	return (const char *)strings->bytes + offset;
}

static void start_libelf(void)
{
	elf_version(EV_CURRENT);
}

static int map_file(struct image *image, int fd, struct diag *diag)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct image_file *file = image->file;
	struct stat status;
	void *bytes;

	if (fstat(fd, &status) < 0)
		return diag_errno(diag, "cannot read the file");
	if (!S_ISREG(status.st_mode))
		return diag_fail(diag, -ENOEXEC, "not a regular file");
	if (status.st_size < (off_t)sizeof(Elf64_Ehdr))
		return diag_fail(diag, -ENOEXEC, "not an ELF file: it has %lld bytes",
				 (long long)status.st_size);
	image->file_size = (size_t)status.st_size;
	/* Zeros first and the file over them, since a file's pages end with the file. */
	bytes = mmap(NULL, image->file_size + IMAGE_CODE_SLACK, PROT_READ,
		     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	file->bytes = bytes == MAP_FAILED ? NULL : bytes;
	if (!file->bytes ||
	    mmap(bytes, image->file_size, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd, 0) == MAP_FAILED)
		return diag_errno(diag, "cannot map the file");
	pthread_once(&once, start_libelf);
	file->elf = elf_memory(bytes, image->file_size);
	if (!file->elf)
		return malformed(diag, "%s", elf_errmsg(-1));
	return elf_kind(file->elf) == ELF_K_ELF ? 0 : diag_fail(diag, -ENOEXEC, "not an ELF file");
}

void image_release(const uint8_t *bytes, size_t size)
{
	size_t page = (size_t)getpagesize(), skipped = -(uintptr_t)bytes % page;

	if (size > skipped + page)
		madvise((void *)(bytes + skipped), (size - skipped) / page * page, MADV_DONTNEED);
}

static int read_header(struct image *image, struct diag *diag)
{
	GElf_Ehdr header;

	if (!gelf_getehdr(image->file->elf, &header))
		return malformed(diag, "%s", elf_errmsg(-1));
	if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB)
		return diag_fail(diag, -ENOEXEC, "not a 64-bit little-endian file");
	image->file->is_linked = header.e_type == ET_EXEC || header.e_type == ET_DYN;
	if (!image->file->is_linked && header.e_type != ET_REL)
		return not_linked(diag);
	image->is_fixed = header.e_type == ET_EXEC;
	return arch_find(header.e_machine, &image->arch, diag);
}

static int read_segments(struct image *image, struct diag *diag)
{
	size_t count;

	if (elf_getphdrnum(image->file->elf, &count) < 0)
		return malformed(diag, "%s", elf_errmsg(-1));
	for (size_t i = 0; i < count; i++) {
		struct elf_segment segment;
		GElf_Phdr header;

		if (!gelf_getphdr(image->file->elf, (int)i, &header))
			return malformed(diag, "segment %zu: %s", i, elf_errmsg(-1));
		segment = (struct elf_segment){
			.address = header.p_vaddr,
			.offset = header.p_offset,
			.file_size = header.p_filesz,
			.memory_size = header.p_memsz,
			.is_executable = header.p_flags & PF_X,
		};
		if (header.p_type == PT_LOAD && vec_push(&image->segments, segment) < 0)
			return diag_nomem(diag);
	}
	return 0;
}

static bool has_bytes(const struct section *section)
{
	return section->type != SHT_NOBITS && section->type != SHT_NULL && section->size;
}

/* Thread-local zeros take no addresses of their own. */
static bool takes_addresses(const struct section *section)
{
	return (section->flags & SHF_ALLOC) && section->size &&
	       !(section->type == SHT_NOBITS && (section->flags & SHF_TLS));
}

static int read_section(struct image *image, size_t index, struct diag *diag)
{
	struct section section;
	GElf_Shdr header;

	if (!gelf_getshdr(elf_getscn(image->file->elf, index), &header))
		return malformed(diag, "section %zu: %s", index, elf_errmsg(-1));
	section = (struct section){
		.address = header.sh_addr,
		.size = header.sh_size,
		.offset = header.sh_offset,
		.flags = header.sh_flags,
		.type = header.sh_type,
		.link = header.sh_link,
		.info = header.sh_info,
	};
	if (has_bytes(&section) &&
	    (section.offset > image->file_size || section.size > image->file_size - section.offset))
		return malformed(diag, "section %zu ends past the end of the file", index);
	if (section.address + section.size < section.address)
		return malformed(diag, "section %zu ends past the last address", index);
	if (vec_push(&image->sections, section) < 0 ||
	    (takes_addresses(&section) &&
	     vec_push(&image->file->by_address, (struct sort_pair){ section.address, index }) < 0))
		return diag_nomem(diag);
	return 0;
}

/* Gives each address one section. Where BOLT puts new code over the old, the later start wins. */
static void end_overlaps(struct image *image)
{
	const struct sort_pair *order = image->file->by_address.items;

	for (size_t i = 1; i < image->file->by_address.count; i++) {
		struct section *before = &image->sections.items[order[i - 1].value];

		before->size = MIN(before->size, order[i].key - before->address);
	}
}

static int read_sections(struct image *image, struct diag *diag)
{
	struct image_file *file = image->file;
	uint64_t claimed_bytes = 0;
	size_t count, names;

	if (elf_getshdrnum(file->elf, &count) < 0 || !count ||
	    elf_getshdrstrndx(file->elf, &names) < 0)
		return malformed(diag, "no section headers; is the file cut short?");
	for (size_t i = 0; i < count; i++) {
		int ret = read_section(image, i, diag);

		if (ret < 0)
			return ret;
	}
	if (sort_pairs(file->by_address.items, file->by_address.count) < 0)
		return diag_nomem(diag);
	end_overlaps(image);
	vec_foreach (section, &image->sections) {
		section->bytes = has_bytes(section) ? file->bytes + section->offset : NULL;
		claimed_bytes += section->bytes ? section->size : 0;
	}
	/* Keeps every pass over sections linear in the size of the file. */
	if (claimed_bytes > 2 * (uint64_t)image->file_size)
		return malformed(diag, "its sections overlap");
	for (size_t i = 0; i < image->sections.count; i++) {
		GElf_Shdr header = { 0 };

		gelf_getshdr(elf_getscn(file->elf, i), &header);
		image->sections.items[i].name = image_string(image, names, header.sh_name);
	}
	return 0;
}

static int read_build_id(struct image *image, size_t index, struct diag *diag)
{
	Elf_Data *data = elf_getdata(elf_getscn(image->file->elf, index), NULL);
	size_t name, value;
	GElf_Nhdr note;

	if (!data)
		return malformed(diag, "section %zu: %s", index, elf_errmsg(-1));
	for (size_t next = gelf_getnote(data, 0, &note, &name, &value); next;
	     next = gelf_getnote(data, next, &note, &name, &value)) {
		const uint8_t *bytes = data->d_buf;

		if (note.n_type != NT_GNU_BUILD_ID || note.n_namesz != sizeof(ELF_NOTE_GNU) ||
		    memcmp(bytes + name, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)) != 0 || !note.n_descsz)
			continue;
		if (note.n_descsz > ID_BUILD_ID_MAX_BYTES)
			return diag_fail(diag, -ENOEXEC, "its build-id is longer than %d bytes",
					 ID_BUILD_ID_MAX_BYTES);
		image->build_id = id_from_build_id(bytes + value, note.n_descsz);
	}
	return 0;
}

static void read_soname(struct image *image, const struct section *dynamic)
{
	for (size_t i = 0; i < dynamic->size / sizeof(Elf64_Dyn); i++) {
		Elf64_Dyn entry;

		memcpy(&entry, dynamic->bytes + i * sizeof(entry), sizeof(entry));
		if (entry.d_tag == DT_NULL)
			return;
		if (entry.d_tag == DT_SONAME &&
		    *image_string(image, dynamic->link, entry.d_un.d_val))
			image->soname = image_string(image, dynamic->link, entry.d_un.d_val);
	}
}

static int survey_sections(struct image *image, struct diag *diag)
{
	vec_foreach (section, &image->sections) {
		int ret = 0;

		image->is_bolted |= starts_with(section->name, ".bolt.org.") ||
				    starts_with(section->name, ".note.bolt_");
		if (!section->bytes)
			continue;
		image->has_code |= section_is_code(section);
		image->is_kernel |= section_is_code(section) &&
				    is_kernel_address(section->address) &&
				    strcmp(section->name, ".text") == 0;
		if (section->type == SHT_SYMTAB && !image->symbol_table)
			image->symbol_table = section;
		if (strcmp(section->name, ".gnu_debugdata") == 0)
			image->minidebug = section;
		image->has_symbols = image->symbol_table || image->minidebug;
		image->has_relocations |= strcmp(section->name, ".rela.text") == 0;
		image->has_bat |= strcmp(section->name, ".note.bolt_bat") == 0;
		if (section->type == SHT_DYNAMIC)
			read_soname(image, section);
		if (section->type == SHT_NOTE &&
		    ((section->flags & SHF_ALLOC) || !image->file->is_linked))
			ret = read_build_id(image, (size_t)(section - image->sections.items), diag);
		if (ret < 0)
			return ret;
	}
	if (!image->file->is_linked && (image->file->by_address.count || !*image->build_id.text))
		return not_linked(diag);
	return 0;
}

static int read_image(struct image *image, int fd, struct diag *diag)
{
	int ret = map_file(image, fd, diag);

	if (ret < 0)
		return ret;
	ret = read_header(image, diag);
	if (ret < 0)
		return ret;
	ret = read_sections(image, diag);
	if (ret < 0)
		return ret;
	ret = read_segments(image, diag);
	if (ret < 0)
		return ret;
	return survey_sections(image, diag);
}

int image_open_fd(int fd, struct image **out, struct diag *diag)
{
	struct image *image = calloc(1, sizeof(*image) + sizeof(*image->file));
	int ret;

	if (!image)
		return diag_nomem(diag);
	image->file = (struct image_file *)(image + 1);
	ret = read_image(image, fd, diag);
	if (ret < 0) {
		image_close(image);
		return ret;
	}
	*out = image;
	return 0;
}

int image_open(const char *path, struct image **out, struct diag *diag)
{
	/* O_NONBLOCK, or a FIFO would hang here instead of being refused. */
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), ret;

	if (fd < 0)
		return diag_errno(diag, "cannot open the file");
	ret = image_open_fd(fd, out, diag);
	close(fd);
	return ret;
}

void image_close(struct image *image)
{
	if (!image)
		return;
	elf_end(image->file->elf);
	if (image->file->bytes)
		munmap(image->file->bytes, image->file_size + IMAGE_CODE_SLACK);
	vec_free(&image->file->by_address);
	vec_free(&image->sections);
	vec_free(&image->segments);
	free(image);
}

struct hashing {
	const struct section *section;
	uint64_t sum;
};

static int hash_piece(void *context, size_t index, unsigned worker UNUSED)
{
	struct hashing *hashing = context;
	const struct section *section = hashing->section;
	uint64_t start = index * HASH_PIECE_BYTES,
		 size = MIN(HASH_PIECE_BYTES, section->size - start);
	uint64_t hash =
		XXH3_64bits_withSeed(section->bytes + start, size, section->address + start);

	image_release(section->bytes + start, size);
	__atomic_fetch_add(&hashing->sum, hash, __ATOMIC_RELAXED);
	return 0;
}

/* The sum of the hashes of all pieces of the sections with @flags, each seeded with its address.
 * Tables that hold section numbers are left out, since stripping renumbers sections. */
static uint64_t hash_content(const struct image *image, uint64_t flags)
{
	struct hashing hashing = { 0 };

	vec_foreach (section, &image->sections) {
		if (section->type != SHT_PROGBITS || (section->flags & flags) != flags)
			continue;
		hashing.section = section;
		parallel_for(howmany(section->size, HASH_PIECE_BYTES), hash_piece, &hashing);
	}
	return hashing.sum;
}

uint64_t image_code_hash(const struct image *image)
{
	return image->has_code ? MAX(hash_content(image, SHF_ALLOC | SHF_EXECINSTR), 1) : 0;
}

uint32_t image_symbol_count(const struct image *image)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < symbol_table_count(image->symbol_table); i++) {
		Elf64_Sym entry = symbol_table_entry(image->symbol_table, i);

		count += symbol_is_defined(&entry);
	}
	return count;
}

uint64_t image_symbol_value(const struct image *image, const char *name)
{
	const struct section *table = image->symbol_table;

	for (uint32_t i = 0; i < symbol_table_count(table); i++) {
		Elf64_Sym entry = symbol_table_entry(table, i);

		if (ELF64_ST_BIND(entry.st_info) != STB_LOCAL &&
		    strcmp(image_string(image, table->link, entry.st_name), name) == 0)
			return entry.st_value;
	}
	return 0;
}

bool image_has_local_symbols(const struct image *image)
{
	for (uint32_t i = 0; i < symbol_table_count(image->symbol_table); i++)
		if (symbol_table_entry(image->symbol_table, i).st_info ==
		    ELF64_ST_INFO(STB_LOCAL, STT_FUNC))
			return true;
	return false;
}

struct id image_id(const struct image *image)
{
	uint64_t hash;

	if (!image->has_code || (image->build_id.text[0] && !image->is_bolted))
		return image->build_id;
	hash = hash_content(image, SHF_ALLOC);
	if (image->build_id.text[0])
		return id_of_variant(&image->build_id, hash);
	return id_from_build_id((const uint8_t *)&hash, sizeof(hash));
}

int image_check_layout(const struct image *image, const struct image *other, struct diag *diag)
{
	if (image->arch != other->arch)
		return diag_fail(diag, -ESTALE, "the symbols are for %s, the code for %s",
				 other->arch->name, image->arch->name);
	vec_foreach (ours, &image->sections) {
		const struct section *theirs;

		/* patchelf moves the name of the loader. */
		if (ours->type != SHT_PROGBITS || !takes_addresses(ours) ||
		    strcmp(ours->name, ".interp") == 0)
			continue;
		theirs = image_section_at(other, ours->address);
		if (!theirs || theirs->address != ours->address || theirs->size != ours->size)
			return diag_fail(diag, -ESTALE,
					 "the symbols are of another variant: %s lies elsewhere",
					 ours->name);
		if (section_is_code(ours) && theirs->bytes &&
		    memcmp(ours->bytes, theirs->bytes, ours->size) != 0)
			return diag_fail(diag, -ESTALE,
					 "the symbols are of another variant: %s holds other code",
					 ours->name);
	}
	return 0;
}

int image_check_companion(const struct image *image, const struct image *companion,
			  struct diag *diag)
{
	if (image->arch == companion->arch && !id_equal(&image->build_id, &companion->build_id))
		return diag_fail(diag, -ESTALE,
				 "the symbols are of build-id '%s', the code of '%s'",
				 companion->build_id.text, image->build_id.text);
	return image_check_layout(image, companion, diag);
}
