/* references.h - the addresses inside functions that the rest of a binary refers to.
 *
 * BOLT starts a block wherever a branch or pointer from elsewhere leads, so a function's blocks
 * cannot be cut from its own code alone. One pass over all code and relocations finds those
 * addresses, on first use. Nearly every reference is to a function's start, and those are not kept.
 *
 * Threads: any. The first caller makes the pass under the binary's references_lock, and others
 * wait.
 */
#pragma once

#include "base/sort.h"
#include "binary/binary.h"

enum reference_kind {
	REFERENCE_ENTRY, /* code that is reached from outside its function, or by address */
	REFERENCE_LABEL, /* code that a pointer in data or in its own function leads to */
	REFERENCE_TABLE, /* data that looks like the start of a PIC jump table */
};

/* Pairs of addresses and their enum reference_kind. */
VEC_STRUCT(references, struct sort_pair);

/* By address. NULL when out of memory. */
const struct references *references_of(const struct binary *binary);

/* Whether references_of() has its answer already. */
bool references_are_known(const struct binary *binary);

/* Takes over @references, which an earlier pass found in the same files, and leaves the list
 * zeroed. No other thread may have the binary yet. */
void references_adopt(const struct binary *binary, struct references *references);

/* The index of the first reference at or above @address. */
static inline size_t references_from(const struct references *references, uint64_t address)
{
	return address ? count_up_to(references->items, references->count, key, address - 1) : 0;
}

/* The lowest address from @start up to @end with a reference of that @kind, or @end. */
uint64_t references_first(const struct references *references, enum reference_kind kind,
			  uint64_t start, uint64_t end);
