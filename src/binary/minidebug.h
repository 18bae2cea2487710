/* minidebug.h - the symbols that a stripped file carries in .gnu_debugdata (MiniDebugInfo).
 *
 * That section holds an ELF file, compressed with xz, with little but a symbol table. The table
 * leaves out what the dynamic symbols of the outer file name already, so the two are read together.
 */
#pragma once

#include "binary/image.h"

enum {
	MINIDEBUG_MAX_BYTES = 1 << 30
};

/* A zeroed one is closed. */
struct minidebug {
	struct image *image;
	const struct image *outer;
	const struct section *dynamic_table; /* of the outer file; or NULL */
	VEC(uint32_t) dynamic_symbols; /* those at an address that `image` has no symbol for */
};

/* Leaves *out closed unless @outer has MiniDebugInfo and no table of its own. -ENODATA if it is
 * damaged, or describes other code. Close *out whatever the result. */
int minidebug_open(const struct image *outer, struct minidebug *out, struct diag *diag);
void minidebug_close(struct minidebug *minidebug);

/* Comparable with image_symbol_count(). */
uint32_t minidebug_symbol_count(const struct minidebug *minidebug);
