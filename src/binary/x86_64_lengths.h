/* x86_64_lengths.h - the lengths of the instructions that would start at each of many bytes.
 *
 * An x86 instruction cannot be decoded before the length of the last one is known, so a pass over
 * all code mostly waits. A processor with AVX2 can instead look up 32 bytes in a table at
 * once. This takes every byte for the start of an instruction, and the pass then only steps from
 * length to length. It knows the common forms, and leaves all others to x86_64.c, whose tables it
 * is given.
 *
 * Threads: any.
 */
#pragma once

#include "binary/image.h"

/* What follows from an opcode, in one byte. It is 0 for an opcode that is left to the decoder. */
enum form {
	FORM_LENGTH = 7, /* of the opcode byte and the immediate */
	FORM_MODRM = 8,
	FORM_SIZED = 16, /* a prefix may shorten its immediate */
	FORM_WIDE = 32,	 /* REX.W makes its immediate eight bytes */
	FORM_TEST = 64,	 /* only /0 and /1 have the immediate */
	FORM_MAY_BRANCH = 128,
};

struct length_tables {
	uint8_t forms[2 * 256];
	uint8_t modrm_lengths[32]; /* by mod and r/m */
};

/* The second half of @forms is for opcodes after 0f. */
void x86_64_lengths_prepare(struct length_tables *tables, const uint8_t forms[2 * 256],
			    const uint8_t modrm_lengths[256]);

enum {
	LENGTHS_BYTES = 1024
};

struct lengths {
	_Alignas(64) uint8_t lengths[LENGTHS_BYTES]; /* 0 where it is not known */
	uint8_t is_notable[LENGTHS_BYTES];	     /* 0 only if the instruction is INSN_PLAIN */
};

/* Whether this processor can run x86_64_lengths_measure(). */
bool x86_64_lengths_are_fast(void);

/* Measures at the first LENGTHS_BYTES of the @size bytes of @code, which IMAGE_CODE_SLACK follows.
 */
void x86_64_lengths_measure(const struct length_tables *tables, const uint8_t *code, size_t size,
			    struct lengths *out);
