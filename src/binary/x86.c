#include "binary/x86.h"

#include "binary/disasm.h"

enum {
	MAX_LENGTH = 15,
	LOCK = 0xf0,
};

/* Rows of x86_kinds. */
enum {
	ROW_PLAIN,
	ROW_MEMORY,
	ROW_LEA,
	ROW_GROUP5,
	ROW_XBEGIN,
	ROW_CALL,
	ROW_CONDITIONAL,
	ROW_JUMP,
	ROW_RETURN,
	ROW_TRAP,
};

#define EIGHT(...) \
	__VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, \
		__VA_ARGS__
#define GROUP5(other) \
	other, other, INSN_INDIRECT_CALL, INSN_INDIRECT_CALL, INSN_INDIRECT_JUMP, \
		INSN_INDIRECT_JUMP, other, other

const uint8_t x86_kinds[][16] = {
	[ROW_PLAIN] = { EIGHT(INSN_PLAIN), EIGHT(INSN_PLAIN) },
	[ROW_MEMORY] = { EIGHT(INSN_PLAIN), EIGHT(INSN_USE_ADDRESS) },
	[ROW_LEA] = { EIGHT(INSN_PLAIN), EIGHT(INSN_LOAD_ADDRESS) },
	[ROW_GROUP5] = { GROUP5(INSN_PLAIN), GROUP5(INSN_USE_ADDRESS) },
	[ROW_XBEGIN] = { [7] = INSN_CONDITIONAL, EIGHT(INSN_USE_ADDRESS) },
	[ROW_CALL] = { EIGHT(INSN_CALL), EIGHT(INSN_CALL) },
	[ROW_CONDITIONAL] = { EIGHT(INSN_CONDITIONAL), EIGHT(INSN_CONDITIONAL) },
	[ROW_JUMP] = { EIGHT(INSN_JUMP), EIGHT(INSN_JUMP) },
	[ROW_RETURN] = { EIGHT(INSN_RETURN), EIGHT(INSN_RETURN) },
	[ROW_TRAP] = { EIGHT(INSN_TRAP), EIGHT(INSN_TRAP) },
};

const uint8_t x86_modrm_lengths[256] = {
	EIGHT(1, 1, 1, 1, 2, 5, 1, 1),
	EIGHT(2, 2, 2, 2, 3, 2, 2, 2),
	EIGHT(5, 5, 5, 5, 6, 5, 5, 5),
	EIGHT(1, 1, 1, 1, 1, 1, 1, 1),
};

/* clang-format off */
#define __ { 1, 0, 0, ROW_PLAIN }                /* no operand bytes */
#define Ib { 2, 0, 0, ROW_PLAIN }                /* an immediate byte */
#define Ie { 4, 0, 0, ROW_PLAIN }                /* enter */
#define Iz { 5, 0, X86_SIZED, ROW_PLAIN }        /* an immediate of operand size, at most 4 */
#define Iv { 5, 0, X86_SIZED | X86_WIDE, ROW_PLAIN }
#define M_ { 1, 0xff, 0, ROW_MEMORY }            /* a ModRM */
#define Mb { 2, 0xff, 0, ROW_MEMORY }
#define Mz { 5, 0xff, X86_SIZED, ROW_MEMORY }
#define Tb { 2, 0xff, X86_TEST, ROW_MEMORY }
#define Tz { 5, 0xff, X86_TEST | X86_SIZED, ROW_MEMORY }
#define LE { 1, 0xff, 0, ROW_LEA }
#define G5 { 1, 0xff, X86_INDIRECT, ROW_GROUP5 }
#define Xz { 5, 0xff, X86_SIZED, ROW_XBEGIN }    /* mov, but for one ModRM */
#define CA { 5, 0, X86_SIZED, ROW_CALL }
#define Cb { 2, 0, X86_SHORT, ROW_CONDITIONAL }
#define Cz { 5, 0, X86_SIZED, ROW_CONDITIONAL }
#define Jb { 2, 0, X86_SHORT, ROW_JUMP }
#define Jz { 5, 0, X86_SIZED, ROW_JUMP }
#define R_ { 1, 0, 0, ROW_RETURN }
#define Rw { 3, 0, 0, ROW_RETURN }
#define U_ { 1, 0, 0, ROW_TRAP }
#define UM { 1, 0xff, 0, ROW_TRAP }
#define xx { 0, 0, X86_RARE, ROW_PLAIN }

const struct x86_opcode x86_opcodes[2 * 256] = {
	/*       0   1   2   3   4   5   6   7   8   9   a   b   c   d   e   f */
	/* 00 */ M_, M_, M_, M_, Ib, Iz, xx, xx, M_, M_, M_, M_, Ib, Iz, xx, xx,
	/* 10 */ M_, M_, M_, M_, Ib, Iz, xx, xx, M_, M_, M_, M_, Ib, Iz, xx, xx,
	/* 20 */ M_, M_, M_, M_, Ib, Iz, xx, xx, M_, M_, M_, M_, Ib, Iz, xx, xx,
	/* 30 */ M_, M_, M_, M_, Ib, Iz, xx, xx, M_, M_, M_, M_, Ib, Iz, xx, xx,
	/* 40 */ xx, xx, xx, xx, xx, xx, xx, xx, xx, xx, xx, xx, xx, xx, xx, xx,
	/* 50 */ __, __, __, __, __, __, __, __, __, __, __, __, __, __, __, __,
	/* 60 */ xx, xx, xx, M_, xx, xx, xx, xx, Iz, Mz, Ib, Mb, __, __, __, __,
	/* 70 */ Cb, Cb, Cb, Cb, Cb, Cb, Cb, Cb, Cb, Cb, Cb, Cb, Cb, Cb, Cb, Cb,
	/* 80 */ Mb, Mz, xx, Mb, M_, M_, M_, M_, M_, M_, M_, M_, M_, LE, M_, xx,
	/* 90 */ __, __, __, __, __, __, __, __, __, __, xx, __, __, __, __, __,
	/* a0 */ xx, xx, xx, xx, __, __, __, __, Ib, Iz, __, __, __, __, __, __,
	/* b0 */ Ib, Ib, Ib, Ib, Ib, Ib, Ib, Ib, Iv, Iv, Iv, Iv, Iv, Iv, Iv, Iv,
	/* c0 */ Mb, Mb, Rw, R_, xx, xx, Mb, Xz, Ie, __, Rw, R_, __, Ib, xx, R_,
	/* d0 */ M_, M_, M_, M_, xx, xx, xx, __, M_, M_, M_, M_, M_, M_, M_, M_,
	/* e0 */ Cb, Cb, Cb, Cb, Ib, Ib, Ib, Ib, CA, Jz, xx, Jb, __, __, __, __,
	/* f0 */ xx, __, xx, xx, U_, __, Tb, Tz, __, __, __, __, __, __, M_, G5,
	/* After 0f */
	/* 00 */ M_, M_, M_, M_, xx, __, __, __, __, __, xx, U_, xx, M_, __, xx,
	/* 10 */ M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_,
	/* 20 */ xx, xx, xx, xx, xx, xx, xx, xx, M_, M_, M_, M_, M_, M_, M_, M_,
	/* 30 */ __, __, __, __, __, __, xx, __, xx, xx, xx, xx, xx, xx, xx, xx,
	/* 40 */ M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_,
	/* 50 */ M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_,
	/* 60 */ M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_,
	/* 70 */ Mb, Mb, Mb, Mb, M_, M_, M_, __, xx, M_, xx, xx, M_, M_, M_, M_,
	/* 80 */ Cz, Cz, Cz, Cz, Cz, Cz, Cz, Cz, Cz, Cz, Cz, Cz, Cz, Cz, Cz, Cz,
	/* 90 */ M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_,
	/* a0 */ __, __, __, M_, Mb, M_, M_, M_, __, __, __, M_, Mb, M_, M_, M_,
	/* b0 */ M_, M_, M_, M_, M_, M_, M_, M_, M_, UM, Mb, M_, M_, M_, M_, M_,
	/* c0 */ M_, M_, Mb, M_, Mb, Mb, Mb, M_, __, __, __, __, __, __, __, __,
	/* d0 */ M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_,
	/* e0 */ M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_,
	/* f0 */ M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, M_, xx,
};
/* clang-format on */

static const struct x86_opcode with_modrm = M_, with_modrm_and_byte = Mb, for_capstone = xx;

static bool is_prefix(uint8_t byte)
{
	return (byte & 0xfc) == 0x64 || (byte & 0xe7) == 0x26 || byte == LOCK ||
	       (byte & 0xfe) == 0xf2;
}

static bool is_rex(uint8_t byte)
{
	return (byte & 0xf0) == 0x40;
}

/* An opcode of one of the maps that 0f 38, 0f 3a, VEX and EVEX select. */
static struct x86_opcode mapped_opcode(unsigned map, uint8_t byte)
{
	struct x86_opcode legacy = x86_opcodes[X86_ESCAPED + byte];

	if (map == 1 && byte == 0x77) /* vzeroupper */
		return legacy;
	if (map == 3 || (map == 1 && legacy.modrm_mask && legacy.length == 2))
		return with_modrm_and_byte;
	return map == 1 || map == 2 || map == 5 || map == 6 ? with_modrm : for_capstone;
}

/* Moves *at from the end of the prefixes to the last byte of the opcode. */
static struct x86_opcode find_opcode(const uint8_t *code, unsigned *at)
{
	const uint8_t *bytes = code + *at;

	switch (bytes[0]) {
	case 0x0f:
		if (bytes[1] != 0x38 && bytes[1] != 0x3a)
			return x86_opcodes[X86_ESCAPED + code[*at += 1]];
		return mapped_opcode(bytes[1] == 0x38 ? 2 : 3, code[*at += 2]);
	case 0xc5:
		return mapped_opcode(1, code[*at += 2]);
	case 0xc4:
		return mapped_opcode(bytes[1] & 0x1f, code[*at += 3]);
	case 0x62:
		return mapped_opcode(bytes[1] & 7, code[*at += 4]);
	default:
		return x86_opcodes[bytes[0]];
	}
}

/* None of these forms is a branch that compilers emit. */
static struct insn ask_capstone(const uint8_t *code, uint64_t address)
{
	const cs_insn *insn = disasm_decode(ARCH_X86_64, code, MAX_LENGTH, address);
	struct insn result = { 0, insn ? (uint8_t)insn->size : 0, INSN_PLAIN };

	for (size_t i = 0; insn && i < insn->detail->x86.op_count; i++) {
		const cs_x86_op *operand = &insn->detail->x86.operands[i];

		if (operand->type == X86_OP_MEM && operand->mem.base == X86_REG_RIP)
			result = (struct insn){ address + insn->size + (uint64_t)operand->mem.disp,
						result.length, INSN_USE_ADDRESS };
	}
	return result;
}

struct insn x86_decode_rare(const uint8_t *code, uint64_t address)
{
	bool is_narrow = false, is_wide = false;
	struct x86_opcode opcode;
	struct insn insn;
	unsigned at = 0;

	if (code[0] == LOCK)
		return (struct insn){ 0, 1, INSN_PLAIN };
	for (; at < MAX_LENGTH && (is_prefix(code[at]) || is_rex(code[at])); at++) {
		is_narrow |= code[at] == 0x66;
		is_wide = (code[at] & 0xf8) == 0x48; /* a REX counts only in last place */
	}
	opcode = find_opcode(code, &at);
	if (opcode.flags & X86_RARE)
		return ask_capstone(code, address);
	if (is_narrow && !is_wide && (opcode.flags & X86_SIZED)) {
		if (opcode.operand >= ROW_CALL)
			return ask_capstone(code, address);
		opcode.length -= 2;
	}
	if ((opcode.flags & X86_TEST) && (code[at + 1] & 0x30))
		opcode.length = 1;
	if ((opcode.flags & X86_WIDE) && is_wide)
		opcode.length += 4;
	insn = x86_decode_operands(code, address, at, opcode, load_u64(code + at + 1));
	return insn.length <= MAX_LENGTH ? insn : (struct insn){ 0 };
}

bool x86_is_nop(const uint8_t *code)
{
	unsigned at = 0;

	while (at < MAX_LENGTH && (code[at] == 0x66 || code[at] == 0x2e))
		at++;
	return code[at] == 0x90 || (code[at] == 0x0f && code[at + 1] == 0x1f);
}
