/* lookahead.h - which way the next branches will go, given the registers at one instruction.
 *
 * A timer's sample tends to land just after a load, when the loaded value is in a register and is
 * about to be compared. So a few instructions are emulated from there. What comes from memory that
 * the program can write is unknown, and so is all that is computed from it. The emulation ends at a
 * branch that depends on something unknown, at a return, and at an instruction that it does not
 * know.
 *
 * Threads: any.
 */
#pragma once

#include "binary/image.h"

enum {
	LOOKAHEAD_MAX_OUTCOMES = 8,
	LOOKAHEAD_MAX_INSNS = 48,
};

/* Link-time addresses. For a conditional branch that is not taken, `to` is the next instruction. */
struct branch_outcome {
	uint64_t from, to;
};

/* As in PERF_SAMPLE_REGS_USER: eight bytes, which need not be aligned, for each bit of the mask. */
struct register_dump {
	uint64_t mask;
	const void *values;
};

/* Lists the outcomes of conditional and indirect branches from the link-time @address on, and
 * returns their number. @load_bias is what the process adds to a link-time address. */
size_t lookahead(const struct image *image, uint64_t address, uint64_t load_bias,
		 const struct register_dump *registers,
		 struct branch_outcome out[LOOKAHEAD_MAX_OUTCOMES]);
