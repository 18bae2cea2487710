/* x86_64_tables.c - finds the jump table that an indirect jump of x86-64 goes through.
 *
 * Compilers jump through one in three ways:
 *
 *	jmp *T(,idx,8)
 *	mov T(,idx,8),r ... jmp *r
 *	lea T(%rip),a ... movslq (a,idx,4),b ... add of a and b ... jmp *sum
 *
 * Like BOLT, we look backwards from the jump in address order, whatever the control flow.
 */
#include "binary/disasm.h"
#include "binary/listing.h"

/* In a mask of registers: it has been computed. */
#define KNOWN ((uint32_t)1 << 31)

/* How many instructions are looked back at, for each byte of a function. That is enough
 * for some hundred searches of all of it, and keeps the time for any number of jumps linear. */
#define MAX_STEPS_PER_BYTE 128

#define LEGACY(letter, bit) \
	[X86_REG_R##letter##X] = (bit), [X86_REG_E##letter##X] = (bit), \
	[X86_REG_##letter##X] = (bit), [X86_REG_##letter##H] = (bit), \
	[X86_REG_##letter##L] = (bit)
#define POINTER(name, bit) \
	[X86_REG_R##name] = (bit), [X86_REG_E##name] = (bit), [X86_REG_##name] = (bit), \
	[X86_REG_##name##L] = (bit)
#define NUMBERED(n) \
	[X86_REG_R##n] = 1 << (n), [X86_REG_R##n##D] = 1 << (n), [X86_REG_R##n##W] = 1 << (n), \
	[X86_REG_R##n##B] = 1 << (n)

/* One bit for each general register, in all of its widths. */
static const uint16_t register_bits[X86_REG_ENDING] = {
	LEGACY(A, 1),	 LEGACY(C, 2),	  LEGACY(D, 4),	   LEGACY(B, 8),
	POINTER(SP, 16), POINTER(BP, 32), POINTER(SI, 64), POINTER(DI, 128),
	NUMBERED(8),	 NUMBERED(9),	  NUMBERED(10),	   NUMBERED(11),
	NUMBERED(12),	 NUMBERED(13),	  NUMBERED(14),	   NUMBERED(15),
};

static const cs_insn *decode_at(const struct table_search *search, uint32_t offset)
{
	const struct function *function = search->listing->function;

	return disasm_decode(search->listing->arch, function->code + offset,
			     function->size - offset, function->address + offset);
}

static uint32_t registers_written(struct table_search *search, uint32_t offset)
{
	uint32_t *mask = &search->writes[offset];
	cs_regs written;

	if (!*mask && decode_at(search, offset))
		for (unsigned i = disasm_written_registers(search->listing->arch, written); i--;)
			*mask |= register_bits[written[i]];
	return *mask |= KNOWN;
}

/* Moves *offset back to the last instruction that writes one of @registers, and decodes it. */
static const cs_insn *last_writer(struct table_search *search, uint32_t *offset, uint32_t registers)
{
	uint64_t max_steps = (uint64_t)search->listing->function->size * MAX_STEPS_PER_BYTE;

	while (*offset && search->steps++ < max_steps) {
		*offset = (uint32_t)bitmap_previous(search->listing->starts, *offset);
		if (registers_written(search, *offset) & registers)
			return decode_at(search, *offset);
	}
	return NULL;
}

static uint32_t register_bit(const cs_x86_op *operand)
{
	return operand->type == X86_OP_REG && operand->size == 8 ? register_bits[operand->reg] : 0;
}

/* The source of @insn if it is `@id reg64, source`, else NULL. */
static const cs_x86_op *source_of(const cs_insn *insn, x86_insn id)
{
	if (!insn || insn->id != id || insn->detail->x86.op_count != 2 ||
	    !register_bit(&insn->detail->x86.operands[0]))
		return NULL;
	return &insn->detail->x86.operands[1];
}

static bool is_indexed(const cs_x86_op *operand, int scale)
{
	return operand && operand->type == X86_OP_MEM && operand->mem.scale == scale &&
	       operand->mem.index != X86_REG_INVALID && operand->mem.segment == X86_REG_INVALID;
}

static uint64_t absolute_table(const cs_x86_op *operand)
{
	if (!is_indexed(operand, 8) || operand->mem.base != X86_REG_INVALID)
		return 0;
	return (uint64_t)operand->mem.disp;
}

/* The table of a sum of the two @registers that is made at *@offset, or 0. */
static uint64_t pic_table(struct table_search *search, uint32_t *offset, uint32_t registers)
{
	const cs_insn *insn = last_writer(search, offset, registers);
	const cs_x86_op *source = source_of(insn, X86_INS_MOVSXD);
	uint32_t base;

	if (!is_indexed(source, 4) || source->mem.disp)
		return 0;
	base = register_bits[source->mem.base];
	if ((base ^ register_bit(&insn->detail->x86.operands[0])) != registers)
		return 0;
	insn = last_writer(search, offset, base);
	source = source_of(insn, X86_INS_LEA);
	if (!source || source->mem.base != X86_REG_RIP)
		return 0;
	return insn->address + insn->size + (uint64_t)source->mem.disp;
}

int x86_64_match_jump_table(struct table_search *search, uint32_t offset, struct table_match *out)
{
	const cs_insn *insn = decode_at(search, offset);
	const cs_x86_op *addend;
	uint32_t sum;

	*out = (struct table_match){ .load = offset, .entry_bytes = 8 };
	if (!insn || insn->detail->x86.op_count != 1)
		return 0;
	out->table = absolute_table(&insn->detail->x86.operands[0]);
	sum = register_bit(&insn->detail->x86.operands[0]);
	if (!sum)
		return 0;
	if (!search->writes)
		search->writes = calloc(search->listing->function->size, sizeof(*search->writes));
	if (!search->writes)
		return -ENOMEM;
	insn = last_writer(search, &out->load, sum);
	out->table = absolute_table(source_of(insn, X86_INS_MOV));
	addend = source_of(insn, X86_INS_ADD);
	if (addend && register_bit(addend) && register_bit(addend) != sum) {
		out->entry_bytes = 4;
		out->table = pic_table(search, &out->load, sum | register_bit(addend));
	}
	return 0;
}
