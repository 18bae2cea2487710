/* machine.h - the partly known state of a processor, which an architecture's emulator advances. */
#pragma once

#include "binary/image.h"

/* The contents of a register or an operand. A zeroed one is unknown. */
struct value {
	uint64_t bits;
	bool is_known;
};

/* In the order of x86's conditions. Each has an inverse, whose number is one higher. */
enum condition {
	CONDITION_OVERFLOW = 0,
	CONDITION_BELOW = 2,
	CONDITION_EQUAL = 4,
	CONDITION_BELOW_OR_EQUAL = 6,
	CONDITION_NEGATIVE = 8,
	CONDITION_PARITY = 10, /* never known */
	CONDITION_LESS = 12,
	CONDITION_LESS_OR_EQUAL = 14,
};

/* In the order of x86's arithmetic opcodes, and then of its shifts. */
enum alu_operation {
	ALU_ADD,
	ALU_OR,
	ALU_ADD_CARRY,	     /* the result is never known */
	ALU_SUBTRACT_BORROW, /* likewise */
	ALU_AND,
	ALU_SUBTRACT,
	ALU_XOR,
	ALU_SHIFT_LEFT,
	ALU_SHIFT_RIGHT,
	ALU_SHIFT_SIGNED,
	ALU_MULTIPLY,
};

/* As in x86's register. */
enum flag {
	FLAG_BORROW = 1 << 0, /* x86's carry flag, and the inverse of AArch64's */
	FLAG_ZERO = 1 << 6,
	FLAG_NEGATIVE = 1 << 7,
	FLAG_OVERFLOW = 1 << 11,
	FLAGS_ALL = FLAG_BORROW | FLAG_ZERO | FLAG_NEGATIVE | FLAG_OVERFLOW,
};

/* Two masks of enum flag. */
struct flags {
	unsigned known, set;
};

static inline void flags_put(struct flags *flags, enum flag flag, struct value value)
{
	flags->known = (flags->known & ~flag) | (value.is_known ? flag : 0);
	flags->set = (flags->set & ~flag) | (value.bits ? flag : 0);
}

struct machine {
	const struct image *image;
	uint64_t load_bias;
	/* Reads @width bits at a run-time @address. */
	struct value (*load)(const struct machine *machine, struct value address, unsigned width);
	struct value registers[ARCH_MAX_REGISTERS]; /* by their numbers in instructions */
	struct flags flags;
	/* The link-time address of the instruction after the one at hand, until that branches. */
	uint64_t next;
};

static inline struct value value_of(uint64_t bits)
{
	return (struct value){ bits, true };
}

/* The low @width bits of @value, extended with zeros or with their sign. */
static inline struct value value_cut(struct value value, unsigned width, bool is_signed)
{
	value.bits <<= 64 - width;
	value.bits = is_signed ? (uint64_t)((int64_t)value.bits >> (64 - width))
			       : value.bits >> (64 - width);
	return value;
}

/* Computes in @width bits. If @flags is not NULL, it receives those of the result. */
struct value machine_compute(enum alu_operation operation, struct value a, struct value b,
			     unsigned width, struct flags *flags);

/* 1 or 0, if that is known. @condition may be an inverse. */
struct value machine_test(const struct machine *machine, unsigned condition);

/* Goes on at the run-time address @target. False if that is unknown. */
static inline bool machine_jump(struct machine *machine, struct value target)
{
	machine->next = target.bits - machine->load_bias;
	return target.is_known;
}

/* Takes the conditional branch @insn if @is_taken is not 0. False if that is unknown. */
static inline bool machine_branch(struct machine *machine, const struct insn *insn,
				  struct value is_taken)
{
	if (is_taken.bits)
		machine->next = insn->target;
	return is_taken.is_known;
}

/* The members of each architecture's table, from its NAME_emulator.c. */
void x86_64_set_perf_register(struct machine *machine, unsigned index, uint64_t bits);
bool x86_64_emulate(struct machine *machine, const uint8_t *code, const struct insn *insn);
void aarch64_set_perf_register(struct machine *machine, unsigned index, uint64_t bits);
bool aarch64_emulate(struct machine *machine, const uint8_t *code, const struct insn *insn);
