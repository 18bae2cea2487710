/* x86_64.c - the operations of binary/arch.h for x86-64.
 *
 * The length and kind of an instruction come from opcode tables that stand in front of capstone.
 * The tables are some fifty times faster, and right where capstone 4 is not (AVX-512, AMX, ud1).
 * They do not reject every invalid encoding. Forms that compilers do not emit go to capstone.
 */
#include <elf.h>

#include "binary/disasm.h"
#include "binary/listing.h"
#include "binary/machine.h"
#include "binary/x86_64_lengths.h"

struct opcode {
	uint8_t length;	    /* of the opcode byte and the immediate */
	uint8_t modrm_mask; /* 0xff if a ModRM byte follows, else 0 */
	uint8_t flags;
	uint8_t operand; /* row of kinds */
};

enum {
	OPC_RARE = 1,	      /* a prefix, an escape or invalid */
	OPC_WIDE = 2,	      /* REX.W makes its immediate eight bytes */
	OPC_TEST = 4,	      /* f6, f7: only /0 and /1 have the immediate */
	OPC_SHORT = 8,	      /* its displacement is one byte */
	OPC_SIZED = 16,	      /* a 66 prefix makes its immediate two bytes */
	OPC_INDIRECT = 32,    /* it may branch through its operand */
	OPC_ESCAPED = 256,    /* added to the index of an opcode after 0f */
	OPC_RIP_RELATIVE = 8, /* added to the ModRM's reg field to give a column of kinds */
};

enum {
	MAX_LENGTH = 15,
	LOCK = 0xf0,
	INT3 = 0xcc,
	/* No linker puts a program lower, so smaller numbers are not addresses. */
	MIN_FIXED_ADDRESS = 0x10000,
};

#define ENDBR64 0xfa1e0ff3U

/* Rows of kinds. */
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

static const uint8_t kinds[][16] = {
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

/* The bytes of a ModRM, its SIB and its displacement; but see modrm_length(). */
static const uint8_t modrm_lengths[256] = {
	EIGHT(1, 1, 1, 1, 2, 5, 1, 1),
	EIGHT(2, 2, 2, 2, 3, 2, 2, 2),
	EIGHT(5, 5, 5, 5, 6, 5, 5, 5),
	EIGHT(1, 1, 1, 1, 1, 1, 1, 1),
};

/* clang-format off */
#define __ { 1, 0, 0, ROW_PLAIN }                /* no operand bytes */
#define Ib { 2, 0, 0, ROW_PLAIN }                /* an immediate byte */
#define Ie { 4, 0, 0, ROW_PLAIN }                /* enter */
#define Iz { 5, 0, OPC_SIZED, ROW_PLAIN }        /* an immediate of operand size, at most 4 */
#define Iv { 5, 0, OPC_SIZED | OPC_WIDE, ROW_PLAIN }
#define M_ { 1, 0xff, 0, ROW_MEMORY }            /* a ModRM */
#define Mb { 2, 0xff, 0, ROW_MEMORY }
#define Mz { 5, 0xff, OPC_SIZED, ROW_MEMORY }
#define Tb { 2, 0xff, OPC_TEST, ROW_MEMORY }
#define Tz { 5, 0xff, OPC_TEST | OPC_SIZED, ROW_MEMORY }
#define LE { 1, 0xff, 0, ROW_LEA }
#define G5 { 1, 0xff, OPC_INDIRECT, ROW_GROUP5 }
#define Xz { 5, 0xff, OPC_SIZED, ROW_XBEGIN }    /* mov, but for one ModRM */
#define CA { 5, 0, OPC_SIZED, ROW_CALL }
#define Cb { 2, 0, OPC_SHORT, ROW_CONDITIONAL }
#define Cz { 5, 0, OPC_SIZED, ROW_CONDITIONAL }
#define Jb { 2, 0, OPC_SHORT, ROW_JUMP }
#define Jz { 5, 0, OPC_SIZED, ROW_JUMP }
#define R_ { 1, 0, 0, ROW_RETURN }
#define Rw { 3, 0, 0, ROW_RETURN }
#define U_ { 1, 0, 0, ROW_TRAP }
#define UM { 1, 0xff, 0, ROW_TRAP }
#define xx { 0, 0, OPC_RARE, ROW_PLAIN }

static const struct opcode opcodes[2 * 256] = {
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

static const struct opcode with_modrm = M_, with_modrm_and_byte = Mb, for_capstone = xx;

/* @bytes starts at the ModRM. */
static inline unsigned modrm_length(uint64_t bytes)
{
	return modrm_lengths[bytes & 0xff] + 4 * ((bytes & 0x7c7) == 0x504); /* no base */
}

/* Decodes from the last opcode byte on, which is at @at. @bytes follow it. */
static inline __attribute__((always_inline)) struct insn
decode_operands(const uint8_t *code, uint64_t address, unsigned at, struct opcode opcode,
		uint64_t bytes)
{
	unsigned length = at + opcode.length + (modrm_length(bytes) & opcode.modrm_mask);
	unsigned is_relative = (bytes & 0xc7) == 5;
	unsigned column = (bytes >> 3 & 7) + OPC_RIP_RELATIVE * is_relative;
	int64_t displacement = (int32_t)load_u32(code + at + 1 + (opcode.modrm_mask & 1));
	unsigned unused_bits = 32 + 24 * !!(opcode.flags & OPC_SHORT);
	uint64_t target =
		address + length +
		(uint64_t)((int64_t)((uint64_t)displacement << unused_bits) >> unused_bits);

	target &= -(uint64_t)(is_relative | !(opcode.flags & OPC_INDIRECT));
	return (struct insn){ target, (uint8_t)length, kinds[opcode.operand][column] };
}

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
static struct opcode mapped_opcode(unsigned map, uint8_t byte)
{
	struct opcode legacy = opcodes[OPC_ESCAPED + byte];

	if (map == 1 && byte == 0x77) /* vzeroupper */
		return legacy;
	if (map == 3 || (map == 1 && legacy.modrm_mask && legacy.length == 2))
		return with_modrm_and_byte;
	return map == 1 || map == 2 || map == 5 || map == 6 ? with_modrm : for_capstone;
}

/* Moves *at from the end of the prefixes to the last byte of the opcode. */
static struct opcode find_opcode(const uint8_t *code, unsigned *at)
{
	const uint8_t *bytes = code + *at;

	switch (bytes[0]) {
	case 0x0f:
		if (bytes[1] != 0x38 && bytes[1] != 0x3a)
			return opcodes[OPC_ESCAPED + code[*at += 1]];
		return mapped_opcode(bytes[1] == 0x38 ? 2 : 3, code[*at += 2]);
	case 0xc5:
		return mapped_opcode(1, code[*at += 2]);
	case 0xc4:
		return mapped_opcode(bytes[1] & 0x1f, code[*at += 3]);
	case 0x62:
		return mapped_opcode(bytes[1] & 7, code[*at += 4]);
	default:
		return opcodes[bytes[0]];
	}
}

/* None of these forms is a branch that compilers emit. */
static struct insn ask_capstone(const uint8_t *code, uint64_t address)
{
	const cs_insn *insn = disasm_decode(&arch_x86_64, code, MAX_LENGTH, address);
	struct insn result = { 0, insn ? (uint8_t)insn->size : 0, INSN_PLAIN };

	for (size_t i = 0; insn && i < insn->detail->x86.op_count; i++) {
		const cs_x86_op *operand = &insn->detail->x86.operands[i];

		if (operand->type == X86_OP_MEM && operand->mem.base == X86_REG_RIP)
			result = (struct insn){ address + insn->size + (uint64_t)operand->mem.disp,
						result.length, INSN_USE_ADDRESS };
	}
	return result;
}

static __attribute__((noinline)) struct insn decode_rare(const uint8_t *code, uint64_t address)
{
	bool is_narrow = false, is_wide = false;
	struct opcode opcode;
	struct insn insn;
	unsigned at = 0;

	if (code[0] == LOCK)
		return (struct insn){ 0, 1, INSN_PLAIN };
	for (; at < MAX_LENGTH && (is_prefix(code[at]) || is_rex(code[at])); at++) {
		is_narrow |= code[at] == 0x66;
		is_wide = (code[at] & 0xf8) == 0x48; /* a REX counts only in last place */
	}
	opcode = find_opcode(code, &at);
	if (opcode.flags & OPC_RARE)
		return ask_capstone(code, address);
	if (is_narrow && !is_wide && (opcode.flags & OPC_SIZED)) {
		if (opcode.operand >= ROW_CALL)
			return ask_capstone(code, address);
		opcode.length -= 2;
	}
	if ((opcode.flags & OPC_TEST) && (code[at + 1] & 0x30))
		opcode.length = 1;
	if ((opcode.flags & OPC_WIDE) && is_wide)
		opcode.length += 4;
	insn = decode_operands(code, address, at, opcode, load_u64(code + at + 1));
	return insn.length <= MAX_LENGTH ? insn : (struct insn){ 0 };
}

/* Nine instructions in ten are an optional REX, an optional 0f and an opcode. They take no jump. */
static inline __attribute__((always_inline)) struct insn decode(const uint8_t *code,
								uint64_t address)
{
	uint64_t first = load_u64(code);
	unsigned has_rex = (first & 0xf0) == 0x40;
	uint64_t after_rex = first >> 8 * has_rex;
	unsigned is_escaped = (after_rex & 0xff) == 0x0f;
	uint64_t bytes = after_rex >> 8 * is_escaped;
	struct opcode opcode = opcodes[(bytes & 0xff) + (size_t)OPC_ESCAPED * is_escaped];

	if (unlikely(opcode.flags & (OPC_RARE | OPC_TEST | (OPC_WIDE * has_rex))))
		return decode_rare(code, address);
	return decode_operands(code, address, has_rex + is_escaped, opcode, bytes >> 8);
}

static struct length_tables length_tables;
static bool has_length_tables;

static uint8_t form_of(struct opcode opcode)
{
	if (opcode.flags & OPC_RARE)
		return 0;
	return opcode.length | (opcode.modrm_mask & FORM_MODRM) |
	       (opcode.flags & OPC_SIZED ? FORM_SIZED : 0) |
	       (opcode.flags & OPC_WIDE ? FORM_WIDE : 0) |
	       (opcode.flags & OPC_TEST ? FORM_TEST : 0) |
	       (opcode.operand >= ROW_GROUP5 ? FORM_MAY_BRANCH : 0);
}

static void make_length_tables(void)
{
	uint8_t forms[ARRAY_SIZE(opcodes)];

	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++)
		forms[i] = form_of(opcodes[i]);
	x86_64_lengths_prepare(&length_tables, forms, modrm_lengths);
	has_length_tables = x86_64_lengths_are_fast();
}

/* Steps over the instructions that start in the next LENGTHS_BYTES, and notes how far on up to
 * @room start that may not be plain. Returns their number. */
static size_t skim(struct insn_scan *state, uint16_t *offsets, size_t room)
{
	const struct insn_scan given = *state;
	const uint8_t *code = given.code + given.offset;
	size_t left = given.end - given.offset, at = 0, count = 0;
	struct lengths measured;

	x86_64_lengths_measure(&length_tables, code, left, &measured);
	while (at < MIN(left, LENGTHS_BYTES) && count < room) {
		size_t length = measured.lengths[at];

		if (unlikely(!length))
			length = decode_rare(code + at, 0).length;
		if (unlikely(length - 1 >= left - at)) {
			state->is_stuck = true;
			break;
		}
		if (given.starts)
			bitmap_add(given.starts, given.offset + at);
		offsets[count] = (uint16_t)at;
		count += measured.is_notable[at];
		at += length;
	}
	state->offset += (uint32_t)at;
	return count;
}

static size_t scan(struct insn_scan *state, struct insn_found found[INSN_SCAN_BATCH])
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	uint16_t offsets[INSN_SCAN_BATCH] = { 0 };
	size_t count = 0;

	pthread_once(&once, make_length_tables);
	if (!has_length_tables)
		return insn_scan_with(decode, state, found);
	while (count < INSN_SCAN_BATCH / 2 && state->offset < state->end && !state->is_stuck) {
		uint32_t base = state->offset;
		size_t notable = skim(state, offsets, INSN_SCAN_BATCH - count);

		for (size_t i = 0; i < notable; i++) {
			uint32_t offset = base + offsets[i];
			struct insn insn = decode(state->code + offset, state->address + offset);

			found[count] =
				(struct insn_found){ insn.target, offset, insn.length, insn.kind };
			count += insn.kind != INSN_PLAIN;
		}
	}
	return count;
}

static bool is_nop(const uint8_t *code)
{
	unsigned at = 0;

	while (at < MAX_LENGTH && (code[at] == 0x66 || code[at] == 0x2e))
		at++;
	return code[at] == 0x90 || (code[at] == 0x0f && code[at + 1] == 0x1f);
}

/* @code is at an opcode of the first map, and its immediate takes the last of @length bytes. */
static enum comparison comparison_of(const uint8_t *code, unsigned length, bool is_wide)
{
	unsigned extension = code[1] >> 3 & 7;
	enum comparison zero = is_wide ? COMPARISON_NULL : COMPARISON_ZERO;

	if ((code[0] & 0xfe) == 0x84)
		return code[1] == 0xc0 + 9 * extension ? zero : COMPARISON_MASK;
	if ((code[0] & 0xfe) == 0xa8 || ((code[0] & 0xfe) == 0xf6 && extension == 0))
		return COMPARISON_MASK;
	if ((code[0] & 0xfc) == 0x80 && extension == 7)
		return code[0] == 0x81 || code[length - 1] ? COMPARISON_CONSTANT : zero;
	if ((code[0] & 0xfe) == 0x3c)
		return COMPARISON_CONSTANT;
	return (code[0] & 0xfc) == 0x38 ? COMPARISON_VALUE : COMPARISON_NONE;
}

/* @modrm is that of an instruction with an operand in memory. */
static enum operation memory_operation(const uint8_t *modrm, bool is_store)
{
	if ((modrm[0] & 7) == 4 && modrm[1] == 0x24) /* off rsp */
		return OPERATION_STACK;
	return is_store ? OPERATION_STORE : OPERATION_LOAD;
}

/* @code is at an opcode of the first map. */
static enum operation plain_operation(const uint8_t *code, bool is_comparison)
{
	uint8_t byte = code[0];
	bool is_move = (byte & 0xfc) == 0x88 || (byte & 0xfe) == 0xc6;

	if ((byte & 0xf0) == 0x50)
		return OPERATION_STACK;
	if (((byte & 0xfe) == 0xf6 && (code[1] & 0x30) == 0x30) ||
	    (byte >= 0xa4 && byte <= 0xaf && !is_comparison))
		return OPERATION_SLOW;
	if (opcodes[byte].modrm_mask && code[1] < 0xc0 && byte != 0x8d)
		return memory_operation(code + 1, is_move && byte != 0x8a && byte != 0x8b);
	if (is_comparison)
		return OPERATION_COMPARE;
	return is_move || (byte & 0xf0) == 0xb0 ? OPERATION_MOVE : OPERATION_COMPUTE;
}

static struct work classify(const uint8_t *code)
{
	unsigned first = 0, last;
	struct opcode opcode;
	enum comparison comparison;
	uint8_t byte;

	if (is_nop(code) || load_u32(code) == ENDBR64)
		return (struct work){ OPERATION_NOP, COMPARISON_NONE };
	if (code[0] == LOCK)
		return (struct work){ OPERATION_SLOW, COMPARISON_NONE };
	while (first < MAX_LENGTH - 5 && (is_prefix(code[first]) || is_rex(code[first])))
		first++;
	last = first;
	opcode = find_opcode(code, &last);
	byte = code[last];
	if (last == first) {
		comparison =
			comparison_of(code + first, MAX(decode(code, 0).length, first + 1) - first,
				      first && (code[first - 1] & 0xf8) == 0x48);
		return (struct work){ plain_operation(code + first, comparison), comparison };
	}
	if (opcode.modrm_mask && code[last + 1] < 0xc0)
		return (struct work){ memory_operation(code + last + 1,
						       byte == 0x11 || byte == 0x29 ||
							       byte == 0x7f || byte == 0xd6),
				      COMPARISON_NONE };
	if (last == first + 1 && ((byte & 0xf0) == 0x40 || (byte >= 0x90 && byte <= 0xcf)))
		return (struct work){ OPERATION_COMPUTE, COMPARISON_NONE };
	return (struct work){ OPERATION_VECTOR, COMPARISON_NONE };
}

static bool is_pointer(uint32_t type, bool is_fixed UNUSED)
{
	return type == R_X86_64_64 || type == R_X86_64_32 || type == R_X86_64_32S;
}

/* The slots of .plt.got and .plt.sec are short, unless they begin with endbr64. */
static unsigned plt_slot_bytes(const struct section *section)
{
	if (!starts_with(section->name, ".plt."))
		return 16;
	return section->size >= 4 && load_u32(section->bytes) == ENDBR64 ? 16 : 8;
}

static uint64_t read_plt_slot(const struct section *section, uint64_t start, uint64_t *word)
{
	uint64_t length = plt_slot_bytes(section);

	for (uint64_t at = start; at < start + length && start + length <= section->size;) {
		struct insn insn =
			insn_decode(&arch_x86_64, section->bytes + at, section->address + at);

		if (insn.kind == INSN_INDIRECT_JUMP)
			*word = insn.target;
		if (!insn.length || insn.kind == INSN_INDIRECT_JUMP)
			break;
		at += insn.length;
	}
	return length;
}

/* pop or leave */
static bool pops_stack(const uint8_t *code)
{
	uint8_t opcode = code[is_rex(code[0])];

	return (opcode & 0xf8) == 0x58 || opcode == 0xc9;
}

/* The immediate after a displacement takes this many bytes. */
static const uint8_t immediate_bytes[] = { 0, 1, 2, 4 };

static bool is_fixed_address(const struct image *image, uint64_t value)
{
	if (!image->is_fixed || value < MIN_FIXED_ADDRESS)
		return false;
	vec_foreach (segment, &image->segments)
		if (value - segment->address <= segment->memory_size)
			return true;
	return false;
}

/* Finds address fields by their values, which spares decoding the operands. */
static void mask_addresses(const struct image *image, uint64_t address,
			   uint64_t registers[ARCH_MAX_REGISTERS], struct instruction *instruction)
{
	uint64_t end = address + instruction->length;
	bool is_relative = instruction->reference;

	(void)registers;
	if (!is_relative && !image->is_fixed)
		return;
	if (insn_is_direct(instruction->kind) && instruction->length < 5)
		instruction->bytes[instruction->length - 1] = 0;
	for (size_t i = 0; i < ARRAY_SIZE(immediate_bytes); i++) {
		int at = instruction->length - 4 - immediate_bytes[i];
		uint32_t field;

		if (at < 1)
			return;
		field = load_u32(instruction->bytes + at);
		if (is_relative && field == (uint32_t)(instruction->reference - end)) {
			memset(instruction->bytes + at, 0, 4);
			return;
		}
		if (is_fixed_address(image, field)) {
			memset(instruction->bytes + at, 0, 4);
			instruction->reference = is_relative ? instruction->reference : field;
			i = MAX(i, ARRAY_SIZE(immediate_bytes) - 2); /* no field overlaps it */
		}
	}
}

static enum role role_of(const cs_insn *insn, bool is_local)
{
	if (insn->id == X86_INS_PUSH || insn->id == X86_INS_POP)
		return ROLE_SHUFFLE;
	if (insn->id == X86_INS_LEA || starts_with(insn->mnemonic, "cmov") ||
	    starts_with(insn->mnemonic, "set"))
		return ROLE_MOVE;
	if (starts_with(insn->mnemonic, "mov") || starts_with(insn->mnemonic, "vmov"))
		return is_local ? ROLE_SHUFFLE : ROLE_MOVE;
	return ROLE_COMPUTE;
}

static void describe(const cs_insn *insn, struct description *description)
{
	const cs_x86 *detail = &insn->detail->x86;
	bool is_local = true; /* it touches only registers and the stack */

	for (const cs_x86_op *operand = detail->operands;
	     operand < detail->operands + detail->op_count; operand++) {
		bool is_field = operand->type == X86_OP_MEM && operand->mem.base != X86_REG_RSP &&
				(operand->mem.base != X86_REG_RBP || operand->mem.disp >= 0);

		description_add(description, LEVEL_OPCODE, operand->type);
		description_add(description, LEVEL_CONSTANTS, operand->size);
		if (operand->type == X86_OP_IMM)
			description_add(description, LEVEL_CONSTANTS, (uint64_t)operand->imm);
		if (is_field)
			description_add(description, LEVEL_FIELDS, (uint64_t)operand->mem.disp);
		is_local &= !is_field && operand->type != X86_OP_IMM;
	}
	description->role = role_of(insn, is_local);
	if (description->role == ROLE_MOVE && detail->operands[0].type == X86_OP_MEM)
		description_add(description, LEVEL_OPCODE,
				X86_INS_ENDING); /* a store is not a load */
}

static struct token describe_condition(const struct instruction *instruction)
{
	static const uint8_t questions[8] = {
		[1] = QUESTION_BELOW,	 [2] = QUESTION_EQUAL, [3] = QUESTION_AT_MOST,
		[4] = QUESTION_NEGATIVE, [6] = QUESTION_BELOW, [7] = QUESTION_AT_MOST,
	};
	uint8_t opcode =
		instruction->bytes[instruction->length - (instruction->length < 6 ? 2 : 5)];

	return (struct token){ .role = ROLE_MOVE,
			       .question = questions[opcode >> 1 & 7],
			       .is_inverse = opcode & 1 };
}

const struct arch arch_x86_64 = {
	.name = "x86-64",
	.elf_machine = EM_X86_64,
	.capstone_arch = CS_ARCH_X86,
	.capstone_mode = CS_MODE_64,
	.insn_alignment = 1,
	.far_branch_bytes = 6,
	.function_alignment_bits = 4,
	.lone_prefix = LOCK,
	.fill_byte = INT3,
	.decode = decode,
	.scan = scan,
	.is_nop = is_nop,
	.classify = classify,
	.set_perf_register = x86_64_set_perf_register,
	.emulate = x86_64_emulate,
	.relative_relocation = R_X86_64_RELATIVE,
	.irelative_relocation = R_X86_64_IRELATIVE,
	.is_pointer = is_pointer,
	.read_plt_slot = read_plt_slot,
	.match_jump_table = x86_64_match_jump_table,
	.pops_stack = pops_stack,
	.skips_orphan_fragments = true,
	.mask_addresses = mask_addresses,
	.describe = describe,
	.describe_condition = describe_condition,
};
