/* insn.h - what control flow needs to know of one instruction, on any architecture. */
#pragma once

#include "base/bitmap.h"

enum insn_kind {
	INSN_PLAIN,
	/* Plain, with a PC-relative operand at `target`. */
	INSN_LOAD_ADDRESS, /* lea, adr */
	INSN_USE_ADDRESS,
	/* Direct branches, to `target`. */
	INSN_CALL,
	INSN_CONDITIONAL,
	INSN_JUMP,
	/* `target` is the PC-relative word that holds the destination, or 0. */
	INSN_INDIRECT_CALL,
	INSN_INDIRECT_JUMP,
	INSN_RETURN,
	INSN_TRAP,
};

struct insn {
	uint64_t target;
	uint8_t length; /* 0 if the bytes are no instruction */
	uint8_t kind;	/* enum insn_kind */
};

/* What an instruction does, as far as that decides how long it takes. */
enum operation {
	OPERATION_COMPUTE,
	OPERATION_NOP,
	OPERATION_MOVE,	 /* to a register, of a register or a constant */
	OPERATION_STACK, /* a push, pop, spill or reload */
	OPERATION_LOAD,
	OPERATION_STORE,
	OPERATION_COMPARE,
	OPERATION_VECTOR, /* or floating point */
	OPERATION_SLOW,	  /* a division, a string instruction or an atomic */
	OPERATION_CALL,
	OPERATION_CONDITIONAL,
	OPERATION_JUMP, /* or a return */
	OPERATION_COUNT
};

/* What a value is compared with. */
enum comparison {
	COMPARISON_NONE,
	COMPARISON_ZERO,
	COMPARISON_NULL, /* zero, and the value is as wide as a pointer */
	COMPARISON_MASK,
	COMPARISON_CONSTANT,
	COMPARISON_VALUE,
	COMPARISON_COUNT
};

struct work {
	uint8_t operation;  /* enum operation */
	uint8_t comparison; /* enum comparison */
};

static inline bool insn_is_direct(enum insn_kind kind)
{
	return kind >= INSN_CALL && kind <= INSN_JUMP;
}

static inline bool insn_is_call(enum insn_kind kind)
{
	return kind == INSN_CALL || kind == INSN_INDIRECT_CALL;
}

/* Whether it can be the source of a branch record. */
static inline bool insn_is_branch(enum insn_kind kind)
{
	return kind >= INSN_CALL && kind <= INSN_RETURN;
}

/* Whether execution never goes on to the next instruction. */
static inline bool insn_is_barrier(enum insn_kind kind)
{
	return kind == INSN_JUMP || kind >= INSN_INDIRECT_JUMP;
}

/* The state of a pass over a stretch of code, which is much faster than decoding one by one. */
struct insn_scan {
	const uint8_t *code;
	uint64_t address;
	uint32_t offset, end;
	uint64_t *starts; /* if set, a bitmap that receives the offset of each instruction */
	bool is_stuck;	  /* the bytes at `offset` are no instruction, or it would pass `end` */
};

/* An instruction that is not INSN_PLAIN. */
struct insn_found {
	uint64_t target;
	uint32_t offset;
	uint8_t length, kind;
};

enum {
	INSN_SCAN_BATCH = 256
};

/* Decodes on until @found is full. Returns how many it holds: 0 at the end, or when stuck.
 * Every instruction is written to @found, and only the count depends on its kind: which
 * instructions are branches is too irregular for the CPU to predict. */
static inline __attribute__((always_inline)) size_t
insn_scan_with(struct insn (*decode)(const uint8_t *code, uint64_t address), struct insn_scan *scan,
	       struct insn_found *found)
{
	const struct insn_scan given = *scan;
	size_t count = 0, offset = given.offset;

	while (offset < given.end && count < INSN_SCAN_BATCH) {
		struct insn insn = decode(given.code + offset, given.address + offset);

		if (unlikely(insn.length - (size_t)1 >= given.end - offset)) {
			scan->is_stuck = true;
			break;
		}
		if (given.starts)
			bitmap_add(given.starts, offset);
		found[count] = (struct insn_found){ insn.target, (uint32_t)offset, insn.length,
						    insn.kind };
		count += insn.kind != INSN_PLAIN;
		offset += insn.length;
	}
	scan->offset = (uint32_t)offset;
	return count;
}
