/* image.h - an ELF file as a container: identity, sections and segments. Opening one is cheap.
 *
 * Threads: read-only once open.
 */
#pragma once

#include <elf.h>

#include "base/id.h"
#include "base/vec.h"
#include "binary/arch.h"

enum {
	/* This many bytes past the end of an executable section may be read. */
	IMAGE_CODE_SLACK = 64
};

struct section {
	const char *name;
	const uint8_t *bytes; /* NULL if the file does not hold them; not aligned */
	uint64_t address, size;
	uint64_t offset; /* in the file, if it holds the bytes */
	uint64_t flags;	 /* SHF_* */
	uint32_t type;	 /* SHT_* */
	uint32_t link, info;
};

/* A PT_LOAD. */
struct elf_segment {
	uint64_t address, offset, file_size, memory_size;
	bool is_executable;
};

struct image {
	const struct arch *arch;
	bool is_fixed; /* not position-independent */
	bool is_bolted;
	bool is_kernel;	      /* its code is linked for the upper half of the addresses */
	bool has_code;	      /* false for a separate debug file */
	bool has_symbols;     /* in either of the two sections below */
	bool has_relocations; /* linked with --emit-relocs */
	bool has_bat;
	size_t file_size;
	struct id build_id;	      /* empty if there is none */
	const char *soname;	      /* or NULL */
	VEC(struct section) sections; /* in the file's order, from its null section on */
	VEC(struct elf_segment) segments;
	const struct section *symbol_table, *minidebug; /* or NULL */
	struct image_file *file;
};

/* Takes 64-bit little-endian executables, shared objects and their debug files. -ENOEXEC for
 * anything else. The description of a failure does not name the path. */
int image_open(const char *path, struct image **out, struct diag *diag);
int image_open_fd(int fd, struct image **out, struct diag *diag); /* does not own @fd */
void image_close(struct image *image);

/* The id of base/id.h. Reads all code and data if the file is BOLTed or has no build-id. The
 * debug file of such a binary cannot tell its id, and gives the bare build-id or an empty one. */
struct id image_id(const struct image *image);

/* Stands for the instructions and their addresses, which no stripping or patchelf changes. A
 * build-id only claims that: a linker can be told which to write. 0 for a debug file only. */
uint64_t image_code_hash(const struct image *image);

/* How many things its own symbol table names. The fewer, the more of it was stripped. */
uint32_t image_symbol_count(const struct image *image);

/* The value of a global symbol in its own table, or 0. It reads the whole table. */
uint64_t image_symbol_value(const struct image *image, const char *name);

/* Whether the table names a static function, as it does unless `strip -x` has been at it. */
bool image_has_local_symbols(const struct image *image);

/* 0 if @other has the code and data of @image at the same addresses, and the same instructions if
 * it holds any; else -ESTALE. */
int image_check_layout(const struct image *image, const struct image *other, struct diag *diag);

/* 0 if @companion, a debug file or a less stripped copy, describes the code in @image. */
int image_check_companion(const struct image *image, const struct image *companion,
			  struct diag *diag);

/* The first section of that name, or NULL. */
const struct section *image_section_named(const struct image *image, const char *name);

/* The allocated section that holds @address, or NULL. */
const struct section *image_section_at(const struct image *image, uint64_t address);

/* The same, but NULL unless it is code and this file has its bytes. */
const struct section *image_code_at(const struct image *image, uint64_t address);

/* The bytes at @address, which @section holds. */
static inline const uint8_t *section_bytes_at(const struct section *section, uint64_t address)
{
	return section->bytes + (address - section->address);
}

/* The string at @offset in the string table that is section @table, or "". */
const char *image_string(const struct image *image, uint32_t table, uint64_t offset);

/* Says that these bytes of a section will not be read again soon, so they need not count as the
 * process's memory. They stay readable. */
void image_release(const uint8_t *bytes, size_t size);

bool section_is_code(const struct section *section);
bool section_is_plt(const struct section *section);

static inline bool is_kernel_address(uint64_t address)
{
	return address >> 63;
}

/* Accepts NULL. */
static inline uint32_t symbol_table_count(const struct section *table)
{
	return table ? (uint32_t)MIN(table->size / sizeof(Elf64_Sym), INT32_MAX) : 0;
}

static inline Elf64_Sym symbol_table_entry(const struct section *table, size_t index)
{
	Elf64_Sym entry;

	memcpy(&entry, table->bytes + index * sizeof(entry), sizeof(entry));
	return entry;
}

static inline bool symbol_is_defined(const Elf64_Sym *entry)
{
	return entry->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(entry->st_info) != STT_SECTION;
}
