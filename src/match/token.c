#include "match/token.h"

#include "base/hash.h"
#include "binary/disasm.h"

enum {
	MEMO_SLOTS = 1 << 16
};

struct token_memo {
	struct {
		uint64_t key; /* the hash of the bytes, plus their number */
		struct token token;
	} slots[MEMO_SLOTS];
};

struct token_memo *token_memo_new(void)
{
	return calloc(1, sizeof(struct token_memo));
}

static struct token token_of_plain(const struct arch *arch, const struct instruction *instruction,
				   uint64_t exact)
{
	const cs_insn *insn = disasm_decode(arch, instruction->bytes, instruction->length, 0);
	struct description description = { 0 };
	struct token token = { .hashes[LEVEL_EXACT] = (uint32_t)exact };
	uint64_t hash = insn ? insn->id : exact; /* what capstone does not know is its bytes */
	uint64_t sums[LEVEL_EXACT] = { 0 };

	if (insn)
		arch->describe(insn, &description);
	/* Sums, because compilers exchange the operands of a comparison at will. */
	for (size_t i = 0; i < description.count; i++)
		sums[description.facts[i].level] +=
			hash_number(description.facts[i].level, description.facts[i].value);
	for (int level = 0; level < LEVEL_EXACT; level++) {
		hash = hash_number(hash, sums[level]);
		token.hashes[level] = (uint32_t)hash;
	}
	token.role = arch->is_nop(instruction->bytes) ? ROLE_NONE : description.role;
	return token;
}

static struct token token_of_conditional(const struct arch *arch,
					 const struct instruction *instruction)
{
	struct token token = arch->describe_condition(instruction);

	for (int level = 0; level < LEVEL_COUNT; level++)
		token.hashes[level] =
			(uint32_t)hash_number(token.hashes[level], level * 256U + token.question);
	return token;
}

struct token token_of(struct token_memo *memo, const struct arch *arch,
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
