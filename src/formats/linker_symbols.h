/* linker_symbols.h - a profile's functions under the names that a linker knows them by.
 *
 * An order file names symbols of the linker's input, and a profile names functions of its output.
 * So a PLT slot is followed to its function, BOLT's suffixes are cut off, and names that the file's
 * syntax cannot hold are left out.
 */
#pragma once

#include "export/export.h"

#define LINKER_NONE UINT32_MAX

struct linker_symbol {
	const char *name; /* not terminated */
	size_t length;
	double weight; /* bytes executed, or plain samples */
};

/* Order files cannot tell static functions of one name apart, so those are one symbol. */
struct linker_symbols {
	VEC(struct linker_symbol) list; /* by name */
	/* By a function's index in the profile. A PLT slot stands for its function if the binary
	 * has that. LINKER_NONE if there is no name that an order file could hold. */
	uint32_t *of_function;
};

/* Fills in the zeroed @symbols. Call linker_symbols_free() whatever the result: 0 or -ENOMEM. */
int linker_symbols_make(struct linker_symbols *symbols, const struct profile *profile);
void linker_symbols_free(struct linker_symbols *symbols);
