/* parts.h - what one file contributes to a binary.
 *
 * Stripping changes no id, so an id does not tell whether a file would add to what is known.
 * Its parts do, and the number of its symbols. Nor does a build-id prove that two files have the
 * same code, which a hash does.
 */
#pragma once

#include "binary/image.h"

enum part {
	PART_CODE = 1 << 0,
	PART_RELOCATIONS = 1 << 1,
	PART_BAT = 1 << 2,
	PART_SYMBOLS = 1 << 3,
	PART_LINES = 1 << 4, /* DWARF, which is of no use in a BOLTed file */
	PARTS_ALL = (1 << 5) - 1,
};

/* A mask of enum part. */
unsigned parts_of(const struct image *image);

/* All that tells two files of one id apart. What is not known is 0. */
struct contents {
	unsigned parts;
	uint32_t symbol_count;
	uint64_t code_hash;
};

/* Reads all code and symbols. */
struct contents contents_of(const struct image *image);

/* Whether both are known to have code, and it differs. */
static inline bool contents_conflict(const struct contents *a, const struct contents *b)
{
	return a->code_hash && b->code_hash && a->code_hash != b->code_hash;
}

/* Says that the stored binary @id has other code than some file, and what to do. Returns @error. */
int contents_refuse(const struct id *id, int error, struct diag *diag);

/* Whether @file has a part or symbols that @known lacks. */
static inline bool contents_add_to(const struct contents *file, const struct contents *known)
{
	return (file->parts & ~known->parts) || file->symbol_count > known->symbol_count;
}

/* image_symbol_count(), or that of its MiniDebugInfo. */
uint32_t contents_symbol_count(const struct image *image);

struct parts_text {
	char text[40];
};

/* "code,relocations,bat,symbols,lines", or as many of them as @parts has. */
struct parts_text parts_format(unsigned parts);

/* Reads what parts_format() writes. -EINVAL for an unknown word. */
int parts_parse(const char *text, unsigned *out, struct diag *diag);

/* What the files of a binary are good for, or the first thing that they lack. */
struct parts_state {
	const char *name;  /* in listings; lbrctl(1) explains each */
	const char *title; /* on pages */
	bool is_lacking;
};

struct parts_state parts_state(unsigned parts, bool is_bolted);
