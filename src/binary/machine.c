#include "binary/machine.h"

static unsigned shift_of(uint64_t operand, unsigned width)
{
	return operand & (width == 64 ? 63 : 31);
}

static uint64_t result_of(enum alu_operation operation, uint64_t a, uint64_t b, unsigned width)
{
	unsigned shift = shift_of(b, width);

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

static unsigned known_flags(enum alu_operation operation, uint64_t operand, unsigned width)
{
	if (operation <= ALU_XOR)
		return FLAGS_ALL;
	/* A shift by nothing leaves the old flags. */
	if (operation == ALU_MULTIPLY || !shift_of(operand, width))
		return 0;
	return FLAG_ZERO | FLAG_NEGATIVE;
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
	flags->known = result.is_known ? known_flags(operation, y, width) : 0;
	flags->set = (result.bits ? 0 : FLAG_ZERO) | (result.bits & sign ? FLAG_NEGATIVE : 0);
	if (operation == ALU_ADD)
		flags->set |= (result.bits < x ? FLAG_BORROW : 0) |
			      (~(x ^ y) & (x ^ result.bits) & sign ? FLAG_OVERFLOW : 0);
	else if (operation == ALU_SUBTRACT)
		flags->set |= (x < y ? FLAG_BORROW : 0) |
			      ((x ^ y) & (x ^ result.bits) & sign ? FLAG_OVERFLOW : 0);
	return result;
}

struct value machine_test(const struct machine *machine, unsigned condition)
{
	static const unsigned flags_read[] = {
		[CONDITION_OVERFLOW / 2] = FLAG_OVERFLOW,
		[CONDITION_BELOW / 2] = FLAG_BORROW,
		[CONDITION_EQUAL / 2] = FLAG_ZERO,
		[CONDITION_BELOW_OR_EQUAL / 2] = FLAG_BORROW | FLAG_ZERO,
		[CONDITION_NEGATIVE / 2] = FLAG_NEGATIVE,
		[CONDITION_LESS / 2] = FLAG_NEGATIVE | FLAG_OVERFLOW,
		[CONDITION_LESS_OR_EQUAL / 2] = FLAG_NEGATIVE | FLAG_OVERFLOW | FLAG_ZERO,
	};
	unsigned read = flags_read[condition / 2], set = machine->flags.set & read;

	/* Where both of these are read, they cancel each other. */
	if ((set & FLAG_NEGATIVE) && (set & FLAG_OVERFLOW))
		set &= FLAG_ZERO;
	return (struct value){ (set != 0) != (condition & 1),
			       read && (machine->flags.known & read) == read };
}
