/* operands.h - an instruction in terms that hold across builds and across architectures.
 *
 * Two builds of the same source differ in addresses, and often in registers and stack slots. To
 * compare them, an architecture (binary/arch.h) zeroes an instruction's addresses, and then lists
 * what is left as facts, each with the level of strictness from which it counts. match/token.h
 * hashes those facts.
 */
#pragma once

#include "base/util.h"

enum {
	/* mask_addresses() keeps a word for each register, from the start of a function on. */
	ARCH_MAX_REGISTERS = 32,
	/* capstone gives at most eight operands, and each has at most three facts. */
	DESCRIPTION_MAX_FACTS = 32,
};

struct instruction {
	uint8_t bytes[16];  /* with addresses and displacements zeroed, and zeros after them */
	uint64_t reference; /* the code or data that it names, or 0 */
	uint32_t offset;
	uint8_t length;
	uint8_t kind; /* enum insn_kind */
};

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

struct description {
	enum role role;
	size_t count;
	struct {
		enum level level; /* below LEVEL_EXACT */
		uint64_t value;
	} facts[DESCRIPTION_MAX_FACTS];
};

static inline void description_add(struct description *description, enum level level,
				   uint64_t value)
{
	if (description->count == DESCRIPTION_MAX_FACTS)
		return;
	description->facts[description->count].level = level;
	description->facts[description->count++].value = value;
}
