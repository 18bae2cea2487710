/* aarch64_emulator.c - the integer instructions that commonly lead up to a branch.
 *
 * perf does not record the flags of this architecture, so they are known only after a comparison.
 */
#include "binary/machine.h"

enum {
	LINK_REGISTER = 30,
	ZERO_OR_STACK = 31, /* the stack pointer is never known */
};

static const struct value unknown;

void aarch64_set_perf_register(struct machine *machine, unsigned index, uint64_t bits)
{
	if (index < ZERO_OR_STACK)
		machine->registers[index] = value_of(bits);
}

static unsigned field(uint32_t word, unsigned shift, unsigned bits)
{
	return word >> shift & ((1U << bits) - 1);
}

static unsigned width_of(uint32_t word)
{
	return word >> 31 ? 64 : 32;
}

/* The register whose number stands at @shift, where 31 means zero. */
static struct value get(const struct machine *machine, uint32_t word, unsigned shift)
{
	unsigned number = field(word, shift, 5);

	return number == ZERO_OR_STACK ? value_of(0) : machine->registers[number];
}

static void set(struct machine *machine, uint32_t word, unsigned shift, struct value value)
{
	if (field(word, shift, 5) != ZERO_OR_STACK)
		machine->registers[field(word, shift, 5)] = value_cut(value, width_of(word), false);
}

static struct value test(const struct machine *machine, unsigned condition)
{
	static const uint8_t conditions[] = {
		CONDITION_EQUAL,
		CONDITION_BELOW + 1,
		CONDITION_NEGATIVE,
		CONDITION_OVERFLOW,
		CONDITION_BELOW_OR_EQUAL + 1,
		CONDITION_LESS + 1,
		CONDITION_LESS_OR_EQUAL + 1,
	};

	if (condition >= 14)
		return value_of(1);
	return machine_test(machine, conditions[condition / 2] ^ (condition & 1));
}

static struct value compute(struct machine *machine, uint32_t word, enum alu_operation operation,
			    struct value a, struct value b, bool sets_flags)
{
	struct value result = machine_compute(operation, a, b, width_of(word),
					      sets_flags ? &machine->flags : NULL);

	if (sets_flags && operation != ALU_SUBTRACT)
		machine->flags.set ^= FLAG_BORROW;
	return result;
}

static enum alu_operation add_or_subtract(uint32_t word)
{
	return field(word, 30, 1) ? ALU_SUBTRACT : ALU_ADD;
}

static void do_addition(struct machine *machine, uint32_t word, struct value a, struct value b)
{
	set(machine, word, 0,
	    compute(machine, word, add_or_subtract(word), a, b, field(word, 29, 1)));
}

static void do_logic(struct machine *machine, uint32_t word, struct value other)
{
	static const uint8_t operations[] = { ALU_AND, ALU_OR, ALU_XOR, ALU_AND };
	unsigned number = field(word, 29, 2);

	set(machine, word, 0,
	    compute(machine, word, operations[number], get(machine, word, 5), other, number == 3));
}

static struct value shifted_register(const struct machine *machine, uint32_t word)
{
	if (field(word, 22, 2) == 3) /* a rotation */
		return unknown;
	return machine_compute(ALU_SHIFT_LEFT + field(word, 22, 2), get(machine, word, 16),
			       value_of(field(word, 10, 6)), width_of(word), NULL);
}

/* A run of ones, rotated within an element that is repeated. */
static struct value bitmask_immediate(uint32_t word)
{
	unsigned pattern = field(word, 22, 1) << 6 | field(~word, 10, 6), size, rotation;
	uint64_t bits;

	if (pattern < 2)
		return unknown;
	size = 1U << (31 - __builtin_clz(pattern));
	rotation = field(word, 16, 6) & (size - 1);
	bits = UINT64_MAX >> (63 - (field(word, 10, 6) & (size - 1)));
	for (; size < 64; size *= 2)
		bits |= bits << size;
	return value_of(bits >> rotation | bits << (-rotation & 63));
}

static void do_wide_move(struct machine *machine, uint32_t word)
{
	unsigned shift = 16 * field(word, 21, 2);
	struct value value = field(word, 29, 2) == 3 ? get(machine, word, 0) : value_of(0);

	value.bits = (value.bits & ~((uint64_t)0xffff << shift)) | (uint64_t)field(word, 5, 16)
									   << shift;
	value.bits = field(word, 29, 2) ? value.bits : ~value.bits;
	set(machine, word, 0, value);
}

/* Shifts by a constant, extensions, and the extraction of a field. */
static void do_bitfield(struct machine *machine, uint32_t word)
{
	unsigned rotation = field(word, 16, 6), top = field(word, 10, 6);
	bool is_signed = !field(word, 29, 2);
	struct value value = value_cut(get(machine, word, 5), top + 1, is_signed);

	if (top < rotation)
		value.bits <<= (width_of(word) - rotation) & 63;
	else
		value.bits = is_signed ? (uint64_t)((int64_t)value.bits >> rotation)
				       : value.bits >> rotation;
	set(machine, word, 0, field(word, 29, 1) ? unknown : value);
}

static void do_conditional_compare(struct machine *machine, uint32_t word)
{
	struct value holds = test(machine, field(word, 12, 4));
	struct value other =
		field(word, 11, 1) ? value_of(field(word, 16, 5)) : get(machine, word, 16);

	if (holds.is_known && holds.bits) {
		compute(machine, word, add_or_subtract(word), get(machine, word, 5), other, true);
		return;
	}
	machine->flags.known = holds.is_known ? FLAGS_ALL : 0;
	machine->flags.set = (word & 8 ? FLAG_NEGATIVE : 0) | (word & 4 ? FLAG_ZERO : 0) |
			     (word & 2 ? 0 : FLAG_BORROW) | (word & 1 ? FLAG_OVERFLOW : 0);
}

static void do_select(struct machine *machine, uint32_t word)
{
	struct value holds = test(machine, field(word, 12, 4));
	struct value value = get(machine, word, holds.bits ? 5 : 16);

	if (!holds.bits)
		value.bits = (field(word, 30, 1) ? ~value.bits : value.bits) + field(word, 10, 1);
	set(machine, word, 0, holds.is_known ? value : unknown);
}

/* Forgets each register that a load or a store may write. */
static bool do_access(struct machine *machine, uint32_t word)
{
	bool is_pair = (word & 0x3a000000) == 0x28000000,
	     is_single = (word & 0x3a000000) == 0x38000000;
	bool is_unscaled = is_single && !field(word, 24, 1);

	if (!is_pair && !is_single)
		return false;
	if (is_unscaled && field(word, 21, 1) && field(word, 10, 2) != 2) /* an atomic */
		return false;
	if (is_pair ? field(word, 23, 1) : is_unscaled && field(word, 10, 1))
		set(machine, word, 5, unknown);
	if (field(word, 26, 1) || !field(word, 22, is_pair ? 1 : 2))
		return true;
	set(machine, word, 0, unknown);
	if (is_pair)
		set(machine, word, 10, unknown);
	return true;
}

static bool do_branch(struct machine *machine, uint32_t word, const struct insn *insn)
{
	struct value value = get(machine, word, 0), target = get(machine, word, 5);

	if (insn_is_call(insn->kind))
		machine->registers[LINK_REGISTER] = unknown;
	if (!insn_is_direct(insn->kind))
		return machine_jump(machine, target);
	if (insn->kind != INSN_CONDITIONAL)
		return true;
	if (word >> 24 == 0x54)
		return machine_branch(machine, insn, test(machine, field(word, 0, 4)));
	if (field(word, 25, 1)) /* tbz */
		value.bits = value.bits >> (field(word, 31, 1) << 5 | field(word, 19, 5)) & 1;
	else
		value = value_cut(value, width_of(word), false);
	value.bits = (value.bits != 0) == field(word, 24, 1);
	return machine_branch(machine, insn, value);
}

static void do_data_processing(struct machine *machine, uint32_t word)
{
	struct value other;

	if ((word & 0x1f800000) == 0x11000000) {
		do_addition(machine, word, machine->registers[field(word, 5, 5)],
			    value_of((uint64_t)field(word, 10, 12) << 12 * field(word, 22, 1)));
	} else if ((word & 0x1f200000) == 0x0b000000) {
		do_addition(machine, word, get(machine, word, 5), shifted_register(machine, word));
	} else if ((word & 0x1fe00000) == 0x0b200000) {
		other = value_cut(get(machine, word, 16), 8U << field(word, 13, 2),
				  field(word, 15, 1));
		other.bits <<= field(word, 10, 3);
		do_addition(machine, word, machine->registers[field(word, 5, 5)], other);
	} else if ((word & 0x1f800000) == 0x12000000) {
		do_logic(machine, word, bitmask_immediate(word));
	} else if ((word & 0x1f000000) == 0x0a000000) {
		other = shifted_register(machine, word);
		other.bits = field(word, 21, 1) ? ~other.bits : other.bits;
		do_logic(machine, word, other);
	} else if ((word & 0x1f800000) == 0x12800000) {
		do_wide_move(machine, word);
	} else if ((word & 0x1f800000) == 0x13000000) {
		do_bitfield(machine, word);
	} else if ((word & 0x3fe00000) == 0x3a400000) {
		do_conditional_compare(machine, word);
	} else if ((word & 0x3fe00000) == 0x1a800000) {
		do_select(machine, word);
	} else {
		set(machine, word, 0, unknown);
		/* Of the rest, only adr, adrp and multiplications are sure to keep the flags. */
		if (field(word, 24, 5) != 0x10 && field(word, 24, 5) != 0x1b)
			machine->flags.known = 0;
	}
}

bool aarch64_emulate(struct machine *machine, const uint8_t *code, const struct insn *insn)
{
	uint32_t word = load_u32(code);

	if (insn_is_branch(insn->kind))
		return do_branch(machine, word, insn);
	if ((word & 0x1c000000) == 0x14000000) /* of the system's instructions, only hints */
		return (word & 0xfffff01f) == 0xd503201f;
	if ((word & 0x0a000000) == 0x08000000)
		return do_access(machine, word);
	do_data_processing(machine, word);
	return true;
}
