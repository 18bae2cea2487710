/* image.h - an ELF file as a container: identity, sections and segments. Opening one is cheap.
 *
 * Threads: read-only once open.
 */
#pragma once

#include "base/id.h"
#include "base/vec.h"
#include "binary/arch.h"

enum {
	/* This many bytes past the end of an executable section may be read. */
	IMAGE_CODE_SLACK = 32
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
	uint64_t address, offset, file_size, memory_size, alignment;
	bool is_executable;
};

struct image {
	const struct arch *arch;
	bool is_fixed; /* not position-independent */
	bool is_bolted;
	bool has_code; /* false for a separate debug file */
	bool has_symbols;
	bool has_relocations; /* linked with --emit-relocs */
	bool has_bat;
	size_t file_size;
	struct id build_id;	      /* empty if there is none */
	const char *soname;	      /* or NULL */
	VEC(struct section) sections; /* in the file's order, from its null section on */
	VEC(struct elf_segment) segments;
	struct image_file *file;
};

/* Takes 64-bit little-endian executables, shared objects and their debug files. -ENOEXEC for
 * anything else. The description of a failure does not name the path. */
int image_open(const char *path, struct image **out, struct diag *diag);
void image_close(struct image *image);

/* The id of base/id.h. Reads all code and data if the file is BOLTed or has no build-id. The
 * debug file of such a binary cannot tell its id, and gives the bare build-id or an empty one. */
struct id image_id(const struct image *image);

/* 0 if @companion, a debug file or a less stripped copy, describes the code in @image. */
int image_check_companion(const struct image *image, const struct image *companion,
			  struct diag *diag);

/* The first section of that name, or NULL. */
const struct section *image_section_named(const struct image *image, const char *name);

/* The allocated section that holds @address, or NULL. */
const struct section *image_section_at(const struct image *image, uint64_t address);

/* The string at @offset in the string table that is section @table, or "". */
const char *image_string(const struct image *image, uint32_t table, uint64_t offset);

/* Says that these bytes of a section will not be read again soon, so they need not count as the
 * process's memory. They stay readable. */
void image_release(const uint8_t *bytes, size_t size);

bool section_is_code(const struct section *section);
bool section_is_plt(const struct section *section);
