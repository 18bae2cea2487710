/* aarch64.c - the operations of binary/arch.h for AArch64.
 *
 * Instructions are classified by mask. Each is four bytes long, so that is simple, and capstone 4
 * does not know the authenticated branches, the atomics or SVE.
 */
#include <elf.h>

#include "binary/disasm.h"
#include "binary/machine.h"

#define NOP 0xd503201fU

/* The signed field of @bits bits at @shift. */
static uint64_t signed_field(uint32_t word, int shift, int bits)
{
	return (uint64_t)((int64_t)((uint64_t)word << (64 - shift - bits)) >> (64 - bits));
}

/* The immediate of adr, in bytes, or of adrp, in pages. */
static uint64_t adr_immediate(uint32_t word)
{
	return signed_field(word, 5, 19) * 4 + (word >> 29 & 3);
}

static bool is_adrp(uint32_t word)
{
	return (word & 0x9f000000) == 0x90000000;
}

static uint64_t adrp_page(uint32_t word, uint64_t address)
{
	return (address & ~(uint64_t)0xfff) + (adr_immediate(word) << 12);
}

/* adrp x16; add x16, x16, #n; br x16 */
static bool is_veneer(const uint8_t *code)
{
	return (load_u32(code) & 0x9f00001f) == 0x90000010 &&
	       (load_u32(code + 4) & 0xffc003ff) == 0x91000210 && load_u32(code + 8) == 0xd61f0200;
}

static enum insn_kind register_branch_kind(uint32_t word)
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

static inline __attribute__((always_inline)) struct insn decode(const uint8_t *code,
								uint64_t address)
{
	uint32_t word = load_u32(code);

	if ((word & 0x7c000000) == 0x14000000) /* b, bl */
		return (struct insn){ address + 4 * signed_field(word, 0, 26), 4,
				      word >> 31 ? INSN_CALL : INSN_JUMP };
	if (word >> 24 == 0x54 || (word & 0x7e000000) == 0x34000000) /* b.cond, bc.cond, cbz */
		return (struct insn){ address + 4 * signed_field(word, 5, 19), 4,
				      INSN_CONDITIONAL };
	if ((word & 0x7e000000) == 0x36000000) /* tbz */
		return (struct insn){ address + 4 * signed_field(word, 5, 14), 4,
				      INSN_CONDITIONAL };
	if ((word & 0xfe000000) == 0xd6000000)
		return (struct insn){ 0, 4, register_branch_kind(word) };
	if ((word & 0x9f000000) == 0x10000000) /* adr */
		return (struct insn){ address + adr_immediate(word), 4, INSN_LOAD_ADDRESS };
	if ((word & 0xffe0001f) == 0xd4200000 || word >> 16 == 0) /* brk, udf */
		return (struct insn){ 0, 4, INSN_TRAP };
	return (struct insn){ 0, 4, INSN_PLAIN };
}

static size_t scan(struct insn_scan *state, struct insn_found found[INSN_SCAN_BATCH])
{
	return insn_scan_with(decode, state, found);
}

static bool is_nop(const uint8_t *code)
{
	return load_u32(code) == NOP;
}

static enum comparison comparison_of(uint32_t word)
{
	enum comparison zero = word >> 31 ? COMPARISON_NULL : COMPARISON_ZERO;

	if ((word & 0x7e000000) == 0x34000000) /* cbz */
		return zero;
	if ((word & 0x7e000000) == 0x36000000 || (word & 0x7f80001f) == 0x7200001f ||
	    (word & 0x7f00001f) == 0x6a00001f) /* tbz, tst */
		return COMPARISON_MASK;
	if ((word & 0x3f80001f) == 0x3100001f) /* cmp or cmn, with an immediate */
		return word & 0x003ffc00 ? COMPARISON_CONSTANT : zero;
	return (word & 0x3f00001f) == 0x2b00001f ? COMPARISON_VALUE : COMPARISON_NONE;
}

static enum operation operation_of(uint32_t word)
{
	if ((word & 0xfffff01f) == NOP) /* any hint */
		return OPERATION_NOP;
	if ((word & 0x3f000000) == 0x08000000 || (word & 0x3f200c00) == 0x38200000 ||
	    (word & 0x7fe0f800) == 0x1ac00800) /* exclusive, atomic, division */
		return OPERATION_SLOW;
	if ((word & 0x0a000000) == 0x08000000) { /* a load or a store */
		if ((word >> 5 & 31) == 31)
			return OPERATION_STACK;
		return word >> 22 & 1 ? OPERATION_LOAD : OPERATION_STORE;
	}
	if ((word & 0x0e000000) == 0x0e000000)
		return OPERATION_VECTOR;
	if ((word & 0x1f800000) == 0x12800000 || (word & 0x7fe0ffe0) == 0x2a0003e0)
		return OPERATION_MOVE;
	return comparison_of(word) ? OPERATION_COMPARE : OPERATION_COMPUTE;
}

static struct work classify(const uint8_t *code)
{
	return (struct work){ operation_of(load_u32(code)), comparison_of(load_u32(code)) };
}

/* Where the loader relocates a pointer too, BOLT heeds only that; and not at all if it is packed.
 */
static bool is_pointer(uint32_t type, bool is_fixed)
{
	return type == R_AARCH64_ADD_ABS_LO12_NC || type == R_AARCH64_PREL32 ||
	       (is_fixed && (type == R_AARCH64_ABS64 || type == R_AARCH64_ABS32));
}

/* adrp x16; ldr x17, [x16, #n]; ...; br x17; and any nops after that. */
static uint64_t read_plt_slot(const struct section *section, uint64_t start, uint64_t *word)
{
	uint64_t at = start, page = 0;
	bool has_jumped = false;

	for (; at + 4 <= section->size; at += 4) {
		uint32_t insn = load_u32(section->bytes + at);

		if (has_jumped && insn != NOP)
			break;
		if (is_adrp(insn))
			page = adrp_page(insn, section->address + at);
		if ((insn & 0xffc00000) == 0xf9400000)
			*word = page + (uint64_t)(insn >> 10 & 0xfff) * 8;
		has_jumped |= decode(section->bytes + at, 0).kind == INSN_INDIRECT_JUMP;
	}
	return MAX(at - start, 4);
}

/* Follows an address from its adrp to the add, load or store that supplies the low bits. Returns
 * the bits of @word that hold a part of it. @pages has what adrp left in each register, or 0. */
static uint32_t follow_page(uint64_t *pages, uint64_t address, uint32_t word,
			    struct instruction *instruction)
{
	uint64_t page = pages[word >> 5 & 31], *written = &pages[word & 31];
	bool is_add = (word & 0xffc00000) == 0x91000000;
	bool is_access = (word & 0x3b000000) == 0x39000000;
	bool is_vector = word >> 26 & 1;

	if (is_adrp(word)) {
		*written = adrp_page(word, address);
		return 0x60ffffe0;
	}
	if ((word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000 ||
	    (is_access && !is_vector && (word >> 22 & 3))) /* integer arithmetic, or a load */
		*written = 0;
	if (!page || !(is_add || is_access))
		return 0;
	instruction->reference = page + ((word >> 10 & 0xfff) << (is_add ? 0 : word >> 30));
	if (is_access && is_vector && (word >> 23 & 1)) /* 16 bytes */
		instruction->reference = page + ((word >> 10 & 0xfff) << 4);
	instruction->kind = is_add ? INSN_LOAD_ADDRESS : INSN_USE_ADDRESS;
	return 0x003ffc00;
}

static void mask_addresses(const struct image *image UNUSED, uint64_t address,
			   uint64_t registers[ARCH_MAX_REGISTERS], struct instruction *instruction)
{
	uint32_t word = load_u32(instruction->bytes);

	if (instruction->kind == INSN_CALL || instruction->kind == INSN_JUMP)
		word &= 0xfc000000;
	else if (instruction->kind == INSN_CONDITIONAL)
		word &= (word & 0x7e000000) == 0x36000000 ? 0xfff8001f : 0xff00001f;
	else if (instruction->kind == INSN_LOAD_ADDRESS)
		word &= 0x9f00001f;
	else if ((word & 0x3b000000) == 0x18000000) /* a load from a literal pool */
		word &= 0xff00001f;
	else
		word &= ~follow_page(registers, address, word, instruction);
	memcpy(instruction->bytes, &word, sizeof(word));
}

static enum role role_of(const cs_insn *insn, bool is_local)
{
	if (insn->id == ARM64_INS_ADRP)
		return ROLE_SHUFFLE;
	if (starts_with(insn->mnemonic, "mov") || starts_with(insn->mnemonic, "ld") ||
	    starts_with(insn->mnemonic, "st"))
		return is_local ? ROLE_SHUFFLE : ROLE_MOVE;
	return insn->detail->arm64.update_flags ? ROLE_COMPUTE : ROLE_MOVE;
}

static void describe(const cs_insn *insn, struct description *description)
{
	const cs_arm64 *detail = &insn->detail->arm64;
	bool is_local = true;

	for (const cs_arm64_op *operand = detail->operands;
	     operand < detail->operands + detail->op_count; operand++) {
		bool is_field = operand->type == ARM64_OP_MEM &&
				operand->mem.base != ARM64_REG_SP &&
				operand->mem.base != ARM64_REG_X29;

		description_add(description, LEVEL_OPCODE, operand->type);
		if (operand->type == ARM64_OP_IMM)
			description_add(description, LEVEL_CONSTANTS, (uint64_t)operand->imm);
		if (is_field)
			description_add(description, LEVEL_FIELDS, (uint64_t)operand->mem.disp);
		is_local &= !is_field && operand->type != ARM64_OP_IMM;
	}
	description->role = role_of(insn, is_local);
}

static struct token describe_condition(const struct instruction *instruction)
{
	static const uint8_t questions[8] = {
		[0] = QUESTION_EQUAL,	[1] = QUESTION_BELOW, [2] = QUESTION_NEGATIVE,
		[4] = QUESTION_AT_MOST, [5] = QUESTION_BELOW, [6] = QUESTION_AT_MOST,
	};
	uint32_t word = load_u32(instruction->bytes);
	struct token token = { .role = ROLE_MOVE, .question = questions[word >> 1 & 7] };

	if (word >> 24 == 0x54) { /* b.cond, where "lo", "ls", "lt" and "le" are odd */
		token.is_inverse = (word & 1) ^ (token.question == QUESTION_BELOW ||
						 token.question == QUESTION_AT_MOST);
		return token;
	}
	/* cbz and tbz hold their own comparison. */
	word &= ~(1U << 24);
	return (struct token){ { word >> 25 & 63, word >> 5, word >> 5, word },
			       ROLE_COMPUTE,
			       QUESTION_EQUAL,
			       instruction->bytes[3] & 1 };
}

const struct arch arch_aarch64 = {
	.name = "AArch64",
	.elf_machine = EM_AARCH64,
	.capstone_arch = CS_ARCH_ARM64,
	.capstone_mode = CS_MODE_ARM,
	.insn_alignment = 4,
	.far_branch_bytes = 4,
	.function_alignment_bits = 2,
	.decode = decode,
	.scan = scan,
	.is_nop = is_nop,
	.classify = classify,
	.set_perf_register = aarch64_set_perf_register,
	.emulate = aarch64_emulate,
	.has_mapping_symbols = true,
	.relative_relocation = R_AARCH64_RELATIVE,
	.irelative_relocation = R_AARCH64_IRELATIVE,
	.has_pointers_in_pic = true,
	.is_pointer = is_pointer,
	.read_plt_slot = read_plt_slot,
	.is_veneer = is_veneer,
	.veneer_bytes = 12,
	.mask_addresses = mask_addresses,
	.describe = describe,
	.describe_condition = describe_condition,
};
