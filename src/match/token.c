#include "match/token.h"

#include "binary/disasm.h"
#include "match/hash.h"

enum {
	MEMO_SLOTS = 1 << 16
};

struct token_memo {
	struct {
		uint64_t key; /* the hash of the bytes, plus their number */
		struct token token;
	} slots[MEMO_SLOTS];
};

/* What the operands add at each level below LEVEL_EXACT. */
struct description {
	uint64_t parts[LEVEL_EXACT];
	enum role role;
};

struct token_memo *token_memo_new(void)
{
	return calloc(1, sizeof(struct token_memo));
}

/* A sum, because compilers exchange the operands of a comparison at will. */
static void describe(struct description *description, enum level level, uint64_t value)
{
	description->parts[level] += hash_number(level, value);
}

static enum role x86_role(const cs_insn *insn, bool is_local)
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

static void describe_x86(struct description *description, const cs_insn *insn)
{
	const cs_x86 *detail = &insn->detail->x86;
	bool is_local = true; /* it touches only registers and the stack */

	for (const cs_x86_op *operand = detail->operands;
	     operand < detail->operands + detail->op_count; operand++) {
		bool is_field = operand->type == X86_OP_MEM && operand->mem.base != X86_REG_RSP &&
				(operand->mem.base != X86_REG_RBP || operand->mem.disp >= 0);

		describe(description, LEVEL_OPCODE, operand->type);
		describe(description, LEVEL_CONSTANTS, operand->size);
		if (operand->type == X86_OP_IMM)
			describe(description, LEVEL_CONSTANTS, (uint64_t)operand->imm);
		if (is_field)
			describe(description, LEVEL_FIELDS, (uint64_t)operand->mem.disp);
		is_local &= !is_field && operand->type != X86_OP_IMM;
	}
	description->role = x86_role(insn, is_local);
	if (description->role == ROLE_MOVE && detail->operands[0].type == X86_OP_MEM)
		describe(description, LEVEL_OPCODE, X86_INS_ENDING); /* a store is not a load */
}

static enum role aarch64_role(const cs_insn *insn, bool is_local)
{
	if (insn->id == ARM64_INS_ADRP)
		return ROLE_SHUFFLE;
	if (starts_with(insn->mnemonic, "mov") || starts_with(insn->mnemonic, "ld") ||
	    starts_with(insn->mnemonic, "st"))
		return is_local ? ROLE_SHUFFLE : ROLE_MOVE;
	return insn->detail->arm64.update_flags ? ROLE_COMPUTE : ROLE_MOVE;
}

static void describe_aarch64(struct description *description, const cs_insn *insn)
{
	const cs_arm64 *detail = &insn->detail->arm64;
	bool is_local = true;

	for (const cs_arm64_op *operand = detail->operands;
	     operand < detail->operands + detail->op_count; operand++) {
		bool is_field = operand->type == ARM64_OP_MEM &&
				operand->mem.base != ARM64_REG_SP &&
				operand->mem.base != ARM64_REG_X29;

		describe(description, LEVEL_OPCODE, operand->type);
		if (operand->type == ARM64_OP_IMM)
			describe(description, LEVEL_CONSTANTS, (uint64_t)operand->imm);
		if (is_field)
			describe(description, LEVEL_FIELDS, (uint64_t)operand->mem.disp);
		is_local &= !is_field && operand->type != ARM64_OP_IMM;
	}
	description->role = aarch64_role(insn, is_local);
}

static struct token token_of_plain(enum arch arch, const struct instruction *instruction,
				   uint64_t exact)
{
	const cs_insn *insn = disasm_decode(arch, instruction->bytes, instruction->length, 0);
	struct description description = { 0 };
	struct token token = { .hashes[LEVEL_EXACT] = (uint32_t)exact };
	uint64_t hash = insn ? insn->id : exact; /* what capstone does not know is its bytes */

	if (insn && arch == ARCH_X86_64)
		describe_x86(&description, insn);
	else if (insn)
		describe_aarch64(&description, insn);
	for (int level = 0; level < LEVEL_EXACT; level++) {
		hash = hash_number(hash, description.parts[level]);
		token.hashes[level] = (uint32_t)hash;
	}
	token.role = insn_is_nop(arch, instruction->bytes) ? ROLE_NONE : description.role;
	return token;
}

static struct token x86_condition(const struct instruction *instruction)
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

static struct token aarch64_condition(const struct instruction *instruction)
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

static struct token token_of_conditional(enum arch arch, const struct instruction *instruction)
{
	struct token token =
		arch == ARCH_X86_64 ? x86_condition(instruction) : aarch64_condition(instruction);

	for (int level = 0; level < LEVEL_COUNT; level++)
		token.hashes[level] =
			(uint32_t)hash_number(token.hashes[level], level * 256U + token.question);
	return token;
}

struct token token_of(struct token_memo *memo, enum arch arch,
		      const struct instruction *instruction)
{
	uint64_t exact = hash_bytes(0, instruction->bytes, sizeof(instruction->bytes));
	/* A stray byte looks like the instruction that it starts, once that is masked. */
	uint64_t key = exact + instruction->length;
	__auto_type slot = &memo->slots[key % MEMO_SLOTS];

	if (slot->key != key) {
		slot->key = key;
		slot->token = instruction->kind == INSN_CONDITIONAL
				      ? token_of_conditional(arch, instruction)
				      : token_of_plain(arch, instruction, exact);
	}
	return slot->token;
}
