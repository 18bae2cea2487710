/* token.h - an instruction as hashes of rising strictness, from capstone's decoding.
 *
 * Threads: one at a time for each memo.
 */
#pragma once

#include "match/code.h"

enum level {
	LEVEL_OPCODE,	 /* with the kinds of its operands */
	LEVEL_CONSTANTS, /* and their values, where they are immediate */
	LEVEL_FIELDS,	 /* and displacements, but for those on the stack */
	LEVEL_EXACT,	 /* and registers */
	LEVEL_COUNT
};

enum role {
	ROLE_COMPUTE, /* may decide a conditional branch */
	ROLE_MOVE,
	ROLE_SHUFFLE, /* the register allocator's: a copy, spill or reload */
	ROLE_NONE,    /* padding */
};

/* What a conditional branch asks. */
enum question {
	QUESTION_OTHER,
	QUESTION_EQUAL,
	QUESTION_BELOW,
	QUESTION_AT_MOST,
	QUESTION_NEGATIVE,
};

/* A conditional branch and its inverse have the same hashes. */
struct token {
	uint32_t hashes[LEVEL_COUNT];
	uint8_t role;
	uint8_t question;
	bool is_inverse; /* the branch is taken if the answer is no */
};

/* Programs repeat few distinct instructions, and capstone is slow. A memo serves one
 * architecture, and is freed with free(). NULL when out of memory. */
struct token_memo *token_memo_new(void);

struct token token_of(struct token_memo *memo, enum arch arch,
		      const struct instruction *instruction);
