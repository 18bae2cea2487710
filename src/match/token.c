#include "match/token.h"

#include "base/hash.h"
#include "base/pages.h"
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

/* It is as large as a huge page, and faulting it in by small ones would cost more than it saves. */
struct token_memo *token_memo_new(void)
{
	struct token_memo *memo = aligned_alloc(sizeof(*memo), sizeof(*memo));

	if (!memo)
		return NULL;
	pages_prefer_huge(memo, sizeof(*memo));
	return memset(memo, 0, sizeof(*memo));
}

static_assert(sizeof(struct token_memo) == 2 << 20, "an alignment is a power of two");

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

static uint64_t exact_hash(const struct instruction *instruction)
{
	return hash_bytes(0, instruction->bytes, sizeof(instruction->bytes));
}

/* A stray byte looks like the instruction that it starts, once that is masked. */
static uint64_t key_of(const struct instruction *instruction)
{
	return exact_hash(instruction) + instruction->length;
}

void token_prefetch(const struct token_memo *memo, const struct instruction *instruction)
{
	__builtin_prefetch(&memo->slots[key_of(instruction) % MEMO_SLOTS]);
}

struct token token_of(struct token_memo *memo, const struct arch *arch,
		      const struct instruction *instruction)
{
	uint64_t key = key_of(instruction);
	__auto_type slot = &memo->slots[key % MEMO_SLOTS];

	if (slot->key != key) {
		slot->key = key;
		slot->token = instruction->kind == INSN_CONDITIONAL
				      ? token_of_conditional(arch, instruction)
				      : token_of_plain(arch, instruction, exact_hash(instruction));
	}
	return slot->token;
}
