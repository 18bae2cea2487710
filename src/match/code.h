/* code.h - machine code without what depends on where the linker put things.
 *
 * A *routine* is a function together with its fragments, since two builds may split it
 * differently. It goes by the index of its *head*, the member that is no fragment.
 */
#pragma once

#include "profile/profile.h"

/* Set the first two members, and zero the rest. */
struct walk {
	const struct binary *binary;
	const struct function *function;
	uint32_t offset;
	uint64_t registers[ARCH_MAX_REGISTERS]; /* for mask_addresses() in binary/arch.h */
};

/* False at the function's end. A byte that starts no instruction is taken for one. */
bool code_next(struct walk *walk, struct instruction *out);

struct place code_place(const struct binary *binary, uint64_t address);

/* Equal for routines that differ only in the addresses of other things. */
uint64_t routine_hash(const struct binary *binary, uint32_t head);

/* Identifies the string, constant or variable that @instruction names, in a way that holds
 * across builds; 0 if nothing does. */
uint64_t code_data_label(const struct binary *binary, const struct instruction *instruction);
