#include "binary/lookahead.h"

#include "binary/machine.h"
#include "binary/relocation.h"

/* The section with the code at @address, which most often is @last; or NULL. */
static const struct section *code_at(const struct image *image, const struct section *last,
				     uint64_t address)
{
	return last && address - last->address < last->size ? last : image_code_at(image, address);
}

/* The link-time address that the loader puts at @place, or else what is @in_file. Linkers list the
 * relative relocations first, in order. */
static uint64_t relocated(const struct image *image, uint64_t place, uint64_t in_file)
{
	const struct section *table = image_section_named(image, ".rela.dyn");
	size_t low = 0, high = table ? relocation_count(table) : 0;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		struct relocation entry = relocation_at(image, table, middle);
		bool is_relative = entry.type == image->arch->relative_relocation;

		if (is_relative && entry.place == place)
			return entry.target;
		if (is_relative && entry.place < place)
			low = middle + 1;
		else
			high = middle;
	}
	return in_file;
}

/* What is known is the file's constant data, and the pointers to code in what only the loader
 * writes, such as the tables of virtual functions. */
static struct value load_constant(const struct machine *machine, struct value address,
				  unsigned width)
{
	const struct image *image = machine->image;
	uint64_t at = address.bits - machine->load_bias, bits = 0;
	const struct section *section = address.is_known ? image_section_at(image, at) : NULL;

	if (!section || !section->bytes || section->address + section->size - at < width / 8)
		return (struct value){ 0 };
	memcpy(&bits, section_bytes_at(section, at), width / 8);
	if (!(section->flags & SHF_WRITE))
		return value_of(bits);
	if (width < 64 || strcmp(section->name, ".data.rel.ro") != 0)
		return (struct value){ 0 };
	bits = relocated(image, at, bits);
	return (struct value){ bits + machine->load_bias, code_at(image, NULL, bits) != NULL };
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
		const uint8_t *code = section_bytes_at(section, address);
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
