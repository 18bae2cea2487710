#include "binary/lookahead.h"

#include <elf.h>

#include "binary/machine.h"

/* The section with the code at @address, which most often is @last; or NULL. */
static const struct section *code_at(const struct image *image, const struct section *last,
				     uint64_t address)
{
	if (last && address - last->address < last->size)
		return last;
	last = image_section_at(image, address);
	return last && last->bytes && section_is_code(last) ? last : NULL;
}

/* Only the file's constant data is known. */
static struct value load_constant(const struct machine *machine, struct value address,
				  unsigned width)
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

size_t lookahead(const struct image *image, uint64_t address, uint64_t load_bias,
		 const struct register_dump *registers,
		 struct branch_outcome out[LOOKAHEAD_MAX_OUTCOMES])
{
	const struct arch *arch = image->arch;
	struct machine machine = { .image = image, .load_bias = load_bias, .load = load_constant };
	const struct section *section = code_at(image, NULL, address);
	const uint8_t *value = registers->values;
	size_t count = 0;

	for (uint64_t left = registers->mask; left; left &= left - 1, value += sizeof(uint64_t))
		arch->set_perf_register(&machine, (unsigned)__builtin_ctzll(left), load_u64(value));
	for (int i = 0; section && i < LOOKAHEAD_MAX_INSNS && count < LOOKAHEAD_MAX_OUTCOMES; i++) {
		const uint8_t *code = section->bytes + (address - section->address);
		struct insn insn = insn_decode(arch, code, address);
		bool is_fixed = insn.kind == INSN_CALL || insn.kind == INSN_JUMP;

		machine.next = is_fixed ? insn.target : address + insn.length;
		if (!insn.length || insn.kind >= INSN_RETURN ||
		    !arch->emulate(&machine, code, &insn))
			break;
		section = code_at(image, section, machine.next);
		if (section && insn_is_branch(insn.kind) && !is_fixed)
			out[count++] = (struct branch_outcome){ address, machine.next };
		address = machine.next;
	}
	return count;
}
