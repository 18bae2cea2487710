/* x86_64_emulator.c - the integer instructions that commonly lead up to a branch. */
#include "binary/machine.h"

enum {
	RAX = 0,
	RCX = 1,
	RSP = 4,
	IN_MEMORY = 16,
	ESCAPED = 0x100, /* added to an opcode after 0f */
	REX_B = 1,
	REX_X = 2,
	REX_R = 4,
	REX_W = 8,
};

/* One instruction, as far as it has been read. */
struct reader {
	struct machine *machine;
	const uint8_t *at, *end;
	unsigned opcode, rex;
	unsigned width;	  /* of its operands, in bits */
	bool has_segment; /* or 32-bit addresses: either way they are unknown */
	/* From its ModRM. */
	unsigned reg, rm; /* registers; `rm` may be IN_MEMORY */
	struct value address;
};

static const struct value unknown;

void x86_64_set_perf_register(struct machine *machine, unsigned index, uint64_t bits)
{
	static const uint8_t numbers[] = { 0, 3, 1, 2, 6, 7, 5, 4 };

	if (index < ARRAY_SIZE(numbers))
		machine->registers[numbers[index]] = value_of(bits);
	else if (index >= 16 && index < 24)
		machine->registers[index - 8] = value_of(bits);
	else if (index == 9)
		machine->flags = (struct flags){ FLAGS_ALL, bits & FLAGS_ALL };
}

static void read_opcode(struct reader *reader)
{
	for (reader->width = 32; reader->at + 1 < reader->end; reader->at++) {
		uint8_t byte = *reader->at;

		if (byte == 0x66)
			reader->width = 16;
		else if (byte == 0x64 || byte == 0x65 || byte == 0x67)
			reader->has_segment = true;
		else if ((byte & 0xe7) != 0x26 && (byte & 0xfe) != 0xf2)
			break;
	}
	if ((*reader->at & 0xf0) == 0x40)
		reader->rex = *reader->at++;
	if (reader->rex & REX_W)
		reader->width = 64;
	reader->opcode = *reader->at++;
	if (reader->opcode == 0x0f)
		reader->opcode = ESCAPED + *reader->at++;
}

static struct value read_signed(struct reader *reader, unsigned bytes)
{
	struct value value = value_of(load_u64(reader->at));

	reader->at += bytes;
	return bytes ? value_cut(value, 8 * bytes, true) : value_of(0);
}

/* An immediate is the rest of its instruction. */
static struct value read_immediate(struct reader *reader)
{
	ptrdiff_t bytes = reader->end - reader->at;

	return bytes > 0 && bytes <= 8 ? read_signed(reader, (unsigned)bytes) : unknown;
}

static struct value add(struct value a, struct value b)
{
	return (struct value){ a.bits + b.bits, a.is_known && b.is_known };
}

static void read_modrm(struct reader *reader)
{
	const struct machine *machine = reader->machine;
	unsigned modrm = *reader->at++, mode = modrm >> 6, base = modrm & 7;
	struct value address = value_of(0);

	reader->reg = (modrm >> 3 & 7) + (reader->rex & REX_R ? 8 : 0);
	reader->rm = mode == 3 ? base + (reader->rex & REX_B ? 8 : 0) : IN_MEMORY;
	if (mode == 3)
		return;
	if (base == RSP) {
		unsigned sib = *reader->at++,
			 index = (sib >> 3 & 7) + (reader->rex & REX_X ? 8 : 0);

		base = sib & 7;
		address = index == RSP ? address : machine->registers[index];
		address.bits <<= sib >> 6;
	} else if (mode == 0 && base == 5) {
		address.bits = machine->next + machine->load_bias;
	}
	if (mode || base != 5)
		address = add(address, machine->registers[base + (reader->rex & REX_B ? 8 : 0)]);
	reader->address = add(address, read_signed(reader, mode == 1	       ? 1
							   : mode || base == 5 ? 4
									       : 0));
	reader->address.is_known &= !reader->has_segment;
}

/* Without a REX, the byte registers 4 to 7 are the second bytes of the registers 0 to 3. */
static bool is_high_byte(const struct reader *reader, unsigned operand, unsigned width)
{
	return width == 8 && !reader->rex && operand >= 4 && operand < 8;
}

static struct value get(const struct reader *reader, unsigned operand, unsigned width)
{
	struct value value;

	if (operand == IN_MEMORY)
		return reader->machine->load(reader->machine, reader->address, width);
	if (!is_high_byte(reader, operand, width))
		return reader->machine->registers[operand];
	value = reader->machine->registers[operand - 4];
	value.bits >>= 8;
	return value;
}

static void set(const struct reader *reader, unsigned operand, struct value value)
{
	struct value *registers = reader->machine->registers;

	if (operand == IN_MEMORY)
		return;
	value = value_cut(value, reader->width, false);
	if (is_high_byte(reader, operand, reader->width)) {
		registers[operand - 4] = unknown;
		return;
	}
	if (reader->width < 32) {
		value.bits |= registers[operand].bits >> reader->width << reader->width;
		value.is_known &= registers[operand].is_known;
	}
	registers[operand] = value;
}

static struct value compute(const struct reader *reader, enum alu_operation operation,
			    unsigned operand, struct value other)
{
	return machine_compute(operation, get(reader, operand, reader->width), other, reader->width,
			       &reader->machine->flags);
}

/* @number is that of add, or, adc, sbb, and, sub, xor or cmp. */
static void do_arithmetic(const struct reader *reader, unsigned number, unsigned operand,
			  struct value other)
{
	if (number == 7)
		compute(reader, ALU_SUBTRACT, operand, other);
	else
		set(reader, operand, compute(reader, number, operand, other));
}

/* The opcodes below 0x40. */
static void do_basic(struct reader *reader)
{
	unsigned number = reader->opcode >> 3;

	if (reader->opcode & 4) {
		do_arithmetic(reader, number, RAX, read_immediate(reader));
		return;
	}
	read_modrm(reader);
	if (number == ALU_XOR && reader->reg == reader->rm)
		set(reader, reader->reg, value_of(0));
	if (reader->opcode & 2)
		do_arithmetic(reader, number, reader->reg, get(reader, reader->rm, reader->width));
	else
		do_arithmetic(reader, number, reader->rm, get(reader, reader->reg, reader->width));
}

static void do_shift(const struct reader *reader, struct value amount)
{
	static const uint8_t operations[] = { ALU_SHIFT_LEFT, ALU_SHIFT_RIGHT, ALU_SHIFT_LEFT,
					      ALU_SHIFT_SIGNED };
	bool is_rotation = !(reader->reg & 4);

	set(reader, reader->rm,
	    compute(reader, operations[reader->reg & 3], reader->rm,
		    is_rotation ? unknown : amount));
}

static void do_bit_test(const struct reader *reader, struct value bit)
{
	struct value value = compute(reader, ALU_SHIFT_RIGHT, reader->rm, bit);

	value.bits &= 1;
	value.is_known &= reader->rm != IN_MEMORY && reader->width > 16;
	reader->machine->flags.known = 0;
	flags_put(&reader->machine->flags, FLAG_BORROW, value);
}

/* test, not, neg, and the multiplications and divisions, which write rax and rdx. */
static bool do_unary(struct reader *reader)
{
	struct value value = get(reader, reader->rm, reader->width);

	if ((reader->reg & 7) == 0)
		compute(reader, ALU_AND, reader->rm, read_immediate(reader));
	else if ((reader->reg & 7) == 2)
		set(reader, reader->rm, (struct value){ ~value.bits, value.is_known });
	else if ((reader->reg & 7) == 3)
		set(reader, reader->rm,
		    machine_compute(ALU_SUBTRACT, value_of(0), value, reader->width,
				    &reader->machine->flags));
	else
		return false;
	return true;
}

static bool do_increment_or_jump(const struct reader *reader)
{
	unsigned extension = reader->reg & 7;

	if (extension < 2) {
		do_arithmetic(reader, extension ? ALU_SUBTRACT : ALU_ADD, reader->rm, value_of(1));
		reader->machine->flags.known &= ~FLAG_BORROW;
		return true;
	}
	if (extension != 4)
		reader->machine->registers[RSP] = unknown;
	return extension == 6 || ((extension == 2 || extension == 4) &&
				  machine_jump(reader->machine, get(reader, reader->rm, 64)));
}

static void do_conditional_move(const struct reader *reader)
{
	struct value moves = machine_test(reader->machine, reader->opcode & 15);

	set(reader, reader->reg,
	    moves.is_known ? get(reader, moves.bits ? reader->rm : reader->reg, reader->width)
			   : unknown);
}

static void do_extension(const struct reader *reader, unsigned width, bool is_signed)
{
	set(reader, reader->reg, value_cut(get(reader, reader->rm, width), width, is_signed));
}

/* Nops, prefetches, and the SSE instructions that write neither flags nor an integer register. */
static bool is_harmless(unsigned opcode)
{
	unsigned byte = opcode - ESCAPED;

	return (byte >= 0x10 && byte <= 0x1f) || (byte >= 0x28 && byte <= 0x2b) ||
	       (byte >= 0x51 && byte <= 0x76) || byte == 0x7f || byte == 0xc2 || byte == 0xc6 ||
	       (byte >= 0xd0 && byte <= 0xfe && byte != 0xd7);
}

static bool emulate_with_modrm(struct reader *reader)
{
	read_modrm(reader);
	switch (reader->opcode) {
	case 0x63:
		do_extension(reader, 32, true);
		return true;
	case 0x69:
	case 0x6b:
		set(reader, reader->reg,
		    compute(reader, ALU_MULTIPLY, reader->rm, read_immediate(reader)));
		return true;
	case 0x80 ... 0x83:
		do_arithmetic(reader, reader->reg & 7, reader->rm, read_immediate(reader));
		return true;
	case 0x84 ... 0x85:
		compute(reader, ALU_AND, reader->rm, get(reader, reader->reg, reader->width));
		return true;
	case 0x88 ... 0x89:
		set(reader, reader->rm, get(reader, reader->reg, reader->width));
		return true;
	case 0x8a ... 0x8b:
		set(reader, reader->reg, get(reader, reader->rm, reader->width));
		return true;
	case 0x8d:
		set(reader, reader->reg, reader->address);
		return true;
	case 0xc0 ... 0xc1:
		do_shift(reader, read_immediate(reader));
		return true;
	case 0xc6 ... 0xc7:
		set(reader, reader->rm, read_immediate(reader));
		return !reader->reg;
	case 0xd0 ... 0xd3:
		do_shift(reader,
			 reader->opcode & 2 ? reader->machine->registers[RCX] : value_of(1));
		return true;
	case 0xf6 ... 0xf7:
		return do_unary(reader);
	case 0xfe ... 0xff:
		return do_increment_or_jump(reader);
	case ESCAPED + 0x40 ... ESCAPED + 0x4f:
		do_conditional_move(reader);
		return true;
	case ESCAPED + 0x90 ... ESCAPED + 0x9f:
		reader->width = 8;
		set(reader, reader->rm, machine_test(reader->machine, reader->opcode & 15));
		return true;
	case ESCAPED + 0xa3:
		do_bit_test(reader, get(reader, reader->reg, reader->width));
		return true;
	case ESCAPED + 0xba:
		do_bit_test(reader, read_immediate(reader));
		return reader->reg == 4;
	case ESCAPED + 0xaf:
		set(reader, reader->reg,
		    compute(reader, ALU_MULTIPLY, reader->reg,
			    get(reader, reader->rm, reader->width)));
		return true;
	case ESCAPED + 0xb6 ... ESCAPED + 0xb7:
	case ESCAPED + 0xbe ... ESCAPED + 0xbf:
		do_extension(reader, reader->opcode & 1 ? 16 : 8, reader->opcode & 8);
		return true;
	default:
		return is_harmless(reader->opcode);
	}
}

/* In the first map, the even opcode of most pairs is for bytes. */
static bool is_for_bytes(unsigned opcode)
{
	if (opcode >= 0xb0 && opcode <= 0xbf)
		return opcode < 0xb8;
	return !(opcode & 1) && opcode < ESCAPED && opcode != 0x98;
}

bool x86_64_emulate(struct machine *machine, const uint8_t *code, const struct insn *insn)
{
	struct reader reader = { .machine = machine, .at = code, .end = code + insn->length };
	unsigned named; /* the register in the opcode's low bits */

	read_opcode(&reader);
	named = (reader.opcode & 7) + (reader.rex & REX_B ? 8 : 0);
	if (is_for_bytes(reader.opcode))
		reader.width = 8;
	switch (reader.opcode) {
	case 0x00 ... 0x3f:
		do_basic(&reader);
		return true;
	case 0x58 ... 0x5f:
		machine->registers[named] = machine->registers[RSP] = unknown;
		return true;
	case 0x50 ... 0x57:
	case 0x68:
	case 0x6a:
	case 0xe8:
		machine->registers[RSP] = unknown;
		return true;
	case 0x70 ... 0x7f:
	case ESCAPED + 0x80 ... ESCAPED + 0x8f:
		return machine_branch(machine, insn, machine_test(machine, reader.opcode & 15));
	case 0x90:
		return named == RAX;
	case 0x98:
		set(&reader, RAX, value_cut(machine->registers[RAX], reader.width / 2, true));
		return true;
	case 0xa8 ... 0xa9:
		compute(&reader, ALU_AND, RAX, read_immediate(&reader));
		return true;
	case 0xb0 ... 0xbf:
		set(&reader, named, read_immediate(&reader));
		return true;
	case 0xe9:
	case 0xeb:
		return true;
	default:
		return emulate_with_modrm(&reader);
	}
}
