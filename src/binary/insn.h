/* insn.h - what control flow needs to know of one instruction, on either architecture. */
#pragma once

#include "binary/image.h"

enum insn_kind {
	INSN_PLAIN,
	/* Plain, with a PC-relative operand at `target`. */
	INSN_LOAD_ADDRESS, /* lea, adr */
	INSN_USE_ADDRESS,
	/* Direct branches, to `target`. */
	INSN_CALL,
	INSN_CONDITIONAL,
	INSN_JUMP,
	/* On x86-64, `target` is the PC-relative word that holds the destination, or 0. */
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

/* Reads up to IMAGE_CODE_SLACK bytes. As in LLVM, a leading `lock` is an instruction of its own. */
struct insn insn_decode(enum arch arch, const uint8_t *code, uint64_t address);

/* The same as insn_decode() at each instruction from *@offset on, but much faster. */
struct insn_scan {
	enum arch arch;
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

/* Decodes on until @found is full. Returns how many it holds: 0 at the end, or when stuck. */
size_t insn_scan(struct insn_scan *scan, struct insn_found found[INSN_SCAN_BATCH]);

/* Whether the instruction at @code does nothing, as padding does. */
bool insn_is_nop(enum arch arch, const uint8_t *code);
