/* x86.h - lengths and kinds of x86-64 instructions, from tables that stand in front of capstone.
 *
 * The tables are some fifty times faster, and right where capstone 4 is not (AVX-512, AMX, ud1).
 * They do not reject every invalid encoding. Forms that compilers do not emit go to capstone.
 */
#pragma once

#include "binary/insn.h"

struct x86_opcode {
	uint8_t length;	    /* of the opcode byte and the immediate */
	uint8_t modrm_mask; /* 0xff if a ModRM byte follows, else 0 */
	uint8_t flags;
	uint8_t operand; /* row of x86_kinds */
};

enum {
	X86_RARE = 1,	      /* a prefix, an escape or invalid */
	X86_WIDE = 2,	      /* REX.W makes its immediate eight bytes */
	X86_TEST = 4,	      /* f6, f7: only /0 and /1 have the immediate */
	X86_SHORT = 8,	      /* its displacement is one byte */
	X86_SIZED = 16,	      /* a 66 prefix makes its immediate two bytes */
	X86_INDIRECT = 32,    /* it may branch through its operand */
	X86_ESCAPED = 256,    /* added to the index of an opcode after 0f */
	X86_RIP_RELATIVE = 8, /* added to the ModRM's reg field to give a column of x86_kinds */
};

extern const struct x86_opcode x86_opcodes[2 * 256];
extern const uint8_t x86_kinds[][16];
/* The bytes of a ModRM, its SIB and its displacement; but see x86_modrm_length(). */
extern const uint8_t x86_modrm_lengths[256];

struct insn x86_decode_rare(const uint8_t *code, uint64_t address);
bool x86_is_nop(const uint8_t *code);

/* @bytes starts at the ModRM. */
static inline unsigned x86_modrm_length(uint64_t bytes)
{
	return x86_modrm_lengths[bytes & 0xff] + 4 * ((bytes & 0x7c7) == 0x504); /* no base */
}

/* Decodes from the last opcode byte on, which is at @at. @bytes follow it. */
static inline __attribute__((always_inline)) struct insn
x86_decode_operands(const uint8_t *code, uint64_t address, unsigned at, struct x86_opcode opcode,
		    uint64_t bytes)
{
	unsigned length = at + opcode.length + (x86_modrm_length(bytes) & opcode.modrm_mask);
	unsigned is_relative = (bytes & 0xc7) == 5;
	unsigned column = (bytes >> 3 & 7) + X86_RIP_RELATIVE * is_relative;
	int64_t displacement = (int32_t)load_u32(code + at + 1 + (opcode.modrm_mask & 1));
	unsigned unused_bits = 32 + 24 * !!(opcode.flags & X86_SHORT);
	uint64_t target =
		address + length +
		(uint64_t)((int64_t)((uint64_t)displacement << unused_bits) >> unused_bits);

	target &= -(uint64_t)(is_relative | !(opcode.flags & X86_INDIRECT));
	return (struct insn){ target, (uint8_t)length, x86_kinds[opcode.operand][column] };
}

/* Nine instructions in ten are an optional REX, an optional 0f and an opcode. They take no jump. */
static inline __attribute__((always_inline)) struct insn x86_decode(const uint8_t *code,
								    uint64_t address)
{
	uint64_t first = load_u64(code);
	unsigned has_rex = (first & 0xf0) == 0x40;
	uint64_t after_rex = first >> 8 * has_rex;
	unsigned is_escaped = (after_rex & 0xff) == 0x0f;
	uint64_t bytes = after_rex >> 8 * is_escaped;
	struct x86_opcode opcode = x86_opcodes[(bytes & 0xff) + (size_t)X86_ESCAPED * is_escaped];

	if (unlikely(opcode.flags & (X86_RARE | X86_TEST | (X86_WIDE * has_rex))))
		return x86_decode_rare(code, address);
	return x86_decode_operands(code, address, has_rex + is_escaped, opcode, bytes >> 8);
}
