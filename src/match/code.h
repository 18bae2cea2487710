/* code.h - machine code without what depends on where the linker put things.
 *
 * A *routine* is a function together with its fragments, since two builds may split it
 * differently. It goes by the index of its *head*, the member that is no fragment.
 */
#pragma once

#include "binary/insn.h"
#include "profile/profile.h"

struct instruction {
	uint8_t bytes[16];  /* with addresses and displacements zeroed, and zeros after them */
	uint64_t reference; /* the code or data that it names, or 0 */
	uint32_t offset;
	uint8_t length;
	uint8_t kind; /* enum insn_kind */
};

/* Set the first two members, and zero the rest. */
struct walk {
	const struct binary *binary;
	const struct function *function;
	uint32_t offset;
	uint64_t pages[32]; /* AArch64: what adrp left in each register, or 0 */
};

/* False at the function's end. A byte that starts no instruction is taken for one. */
bool code_next(struct walk *walk, struct instruction *out);

struct place code_place(const struct binary *binary, uint64_t address);

uint32_t routine_of(const struct binary *binary, uint32_t function);

/* The member that follows @member in the routine @head, or FUNCTION_NONE. */
static inline uint32_t routine_next(const struct binary *binary, uint32_t head, uint32_t member)
{
	uint32_t next = binary->functions.items[member].next_relative;

	return next == head ? FUNCTION_NONE : next;
}

#define routine_foreach(member, binary, head) \
	for (uint32_t member = (head); (member) != FUNCTION_NONE; \
	     (member) = routine_next(binary, head, member))

uint64_t routine_bytes(const struct binary *binary, uint32_t head);

/* Equal for routines that differ only in the addresses of other things. */
uint64_t routine_hash(const struct binary *binary, uint32_t head);

/* Identifies the string, constant or variable that @instruction names, in a way that holds
 * across builds; 0 if nothing does. */
uint64_t code_data_label(const struct binary *binary, const struct instruction *instruction);
