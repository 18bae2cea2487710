#include "binary/machine.h"

#include <elf.h>

static uint64_t result_of(enum alu_operation operation, uint64_t a, uint64_t b, unsigned width)
{
	unsigned shift = b & (width == 64 ? 63 : 31);

	switch (operation) {
	case ALU_ADD:
		return a + b;
	case ALU_OR:
		return a | b;
	case ALU_AND:
		return a & b;
	case ALU_SUBTRACT:
		return a - b;
	case ALU_XOR:
		return a ^ b;
	case ALU_SHIFT_LEFT:
		return a << shift;
	case ALU_SHIFT_RIGHT:
		return a >> shift;
	case ALU_SHIFT_SIGNED:
		return (uint64_t)((int64_t)value_cut(value_of(a), width, true).bits >> shift);
	default:
		return a * b;
	}
}

struct value machine_compute(enum alu_operation operation, struct value a, struct value b,
			     unsigned width, struct flags *flags)
{
	uint64_t x = value_cut(a, width, false).bits, y = value_cut(b, width, false).bits;
	struct value result = value_cut(value_of(result_of(operation, x, y, width)), width, false);
	uint64_t sign = (uint64_t)1 << (width - 1);

	result.is_known = a.is_known && b.is_known && operation != ALU_ADD_CARRY &&
			  operation != ALU_SUBTRACT_BORROW;
	if (!flags)
		return result;
	*flags = (struct flags){ .are_known = result.is_known && operation <= ALU_XOR,
				 .is_zero = !result.bits,
				 .is_negative = result.bits & sign };
	if (operation == ALU_ADD) {
		flags->has_borrow = result.bits < x;
		flags->has_overflow = ~(x ^ y) & (x ^ result.bits) & sign;
	} else if (operation == ALU_SUBTRACT) {
		flags->has_borrow = x < y;
		flags->has_overflow = (x ^ y) & (x ^ result.bits) & sign;
	}
	return result;
}

struct value machine_test(const struct machine *machine, unsigned condition)
{
	const struct flags *flags = &machine->flags;
	bool is_less = flags->is_negative != flags->has_overflow;
	const bool answers[] = {
		[CONDITION_OVERFLOW / 2] = flags->has_overflow,
		[CONDITION_BELOW / 2] = flags->has_borrow,
		[CONDITION_EQUAL / 2] = flags->is_zero,
		[CONDITION_BELOW_OR_EQUAL / 2] = flags->has_borrow || flags->is_zero,
		[CONDITION_NEGATIVE / 2] = flags->is_negative,
		[CONDITION_LESS / 2] = is_less,
		[CONDITION_LESS_OR_EQUAL / 2] = is_less || flags->is_zero,
	};

	return (struct value){ answers[condition / 2] != (condition & 1),
			       flags->are_known && condition / 2 != CONDITION_PARITY / 2 };
}

struct value machine_load(const struct machine *machine, struct value address, unsigned width)
{
	uint64_t at = address.bits - machine->load_bias;
	const struct section *section =
		address.is_known ? image_section_at(machine->image, at) : NULL;
	struct value value = { 0 };

	if (!section || !section->bytes || (section->flags & SHF_WRITE) ||
	    section->address + section->size - at < width / 8)
		return value;
	memcpy(&value.bits, section->bytes + (at - section->address), width / 8);
	value.is_known = true;
	return value;
}
