/* aarch64.h - classifies AArch64 instructions by mask. capstone 4 does not know the
 * authenticated branches, the atomics or SVE, and every instruction is four bytes anyway. */
#pragma once

#include "binary/insn.h"

#define AARCH64_NOP 0xd503201fU
#define AARCH64_VENEER_BYTES 12

/* The signed field of @bits bits at @shift. */
static inline uint64_t aarch64_field(uint32_t word, int shift, int bits)
{
	return (uint64_t)((int64_t)((uint64_t)word << (64 - shift - bits)) >> (64 - bits));
}

/* The immediate of adr, in bytes, or of adrp, in pages. */
static inline uint64_t aarch64_adr_immediate(uint32_t word)
{
	return aarch64_field(word, 5, 19) * 4 + (word >> 29 & 3);
}

/* adrp x16; add x16, x16, #n; br x16 */
static inline bool aarch64_is_veneer(const uint8_t *code)
{
	return (load_u32(code) & 0x9f00001f) == 0x90000010 &&
	       (load_u32(code + 4) & 0xffc003ff) == 0x91000210 && load_u32(code + 8) == 0xd61f0200;
}

static inline enum insn_kind aarch64_register_branch_kind(uint32_t word)
{
	switch (word >> 21 & 7) {
	case 0: /* br, braa, ... */
		return INSN_INDIRECT_JUMP;
	case 1: /* blr, blraa, ... */
		return INSN_INDIRECT_CALL;
	default: /* ret, retaa, eret, ... */
		return INSN_RETURN;
	}
}

static inline struct insn aarch64_decode(const uint8_t *code, uint64_t address)
{
	uint32_t word = load_u32(code);

	if ((word & 0x7c000000) == 0x14000000) /* b, bl */
		return (struct insn){ address + 4 * aarch64_field(word, 0, 26), 4,
				      word >> 31 ? INSN_CALL : INSN_JUMP };
	if (word >> 24 == 0x54 || (word & 0x7e000000) == 0x34000000) /* b.cond, bc.cond, cbz */
		return (struct insn){ address + 4 * aarch64_field(word, 5, 19), 4,
				      INSN_CONDITIONAL };
	if ((word & 0x7e000000) == 0x36000000) /* tbz */
		return (struct insn){ address + 4 * aarch64_field(word, 5, 14), 4,
				      INSN_CONDITIONAL };
	if ((word & 0xfe000000) == 0xd6000000)
		return (struct insn){ 0, 4, aarch64_register_branch_kind(word) };
	if ((word & 0x9f000000) == 0x10000000) /* adr */
		return (struct insn){ address + aarch64_adr_immediate(word), 4, INSN_LOAD_ADDRESS };
	if ((word & 0xffe0001f) == 0xd4200000 || word >> 16 == 0) /* brk, udf */
		return (struct insn){ 0, 4, INSN_TRAP };
	return (struct insn){ 0, 4, INSN_PLAIN };
}
