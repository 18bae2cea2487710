#include "match/code.h"

#include <elf.h>

#include "base/hash.h"
#include "match/base_name.h"

enum {
	MAX_STRING_BYTES = 128,
};

bool code_next(struct walk *walk, struct instruction *out)
{
	const struct function *function = walk->function;
	const struct arch *arch = walk->binary->image->arch;
	const uint8_t *code = function->code + walk->offset;
	struct insn insn;

	if (walk->offset >= function->size)
		return false;
	insn = insn_decode(arch, code, function->address + walk->offset);
	if (!insn.length || insn.length > function->size - walk->offset)
		insn = (struct insn){ .length = 1 };
	*out = (struct instruction){
		.reference = insn.kind == INSN_PLAIN || insn.kind >= INSN_RETURN ? 0 : insn.target,
		.offset = walk->offset,
		.length = insn.length,
		.kind = insn.kind,
	};
	memcpy(out->bytes, code, insn.length);
	walk->offset += insn.length;
	arch->mask_addresses(walk->binary->image, function->address + out->offset, walk->registers,
			     out);
	return true;
}

struct place code_place(const struct binary *binary, uint64_t address)
{
	uint32_t function = binary_function_at(binary, address);

	if (function == FUNCTION_NONE)
		return (struct place){ PLACE_EXTERNAL, 0 };
	return (struct place){ function,
			       (uint32_t)(address - binary->functions.items[function].address) };
}

/* Where @address lies in the routine, as if its members followed each other; or UINT64_MAX. */
static uint64_t routine_offset(const struct binary *binary, uint32_t head, uint64_t address)
{
	uint64_t before = 0;

	routine_foreach (member, binary, head) {
		const struct function *function = &binary->functions.items[member];

		if (function_holds(function, address))
			return before + (address - function->address);
		before += function->size;
	}
	return UINT64_MAX;
}

uint64_t routine_hash(const struct binary *binary, uint32_t head)
{
	uint64_t hash = 0;

	routine_foreach (member, binary, head) {
		struct walk walk = { binary, &binary->functions.items[member], 0, { 0 } };
		struct instruction instruction;

		while (code_next(&walk, &instruction)) {
			if (insn_is_direct(instruction.kind))
				hash += routine_offset(binary, head, instruction.reference);
			hash = hash_bytes(hash, instruction.bytes, sizeof(instruction.bytes));
		}
		hash = hash_number(hash, walk.offset);
	}
	return hash;
}

/* The length of the text at @bytes, up to @limit; 0 if there is something else. */
static size_t text_length(const uint8_t *bytes, size_t limit)
{
	size_t length = 0;

	for (; length < limit && bytes[length]; length++)
		if ((bytes[length] < ' ' || bytes[length] > '~') &&
		    !strchr("\t\n\r", bytes[length]))
			return 0;
	return length;
}

uint64_t code_data_label(const struct binary *binary, const struct instruction *instruction)
{
	const struct section *section = image_section_at(binary->image, instruction->reference);
	const struct symbol *object = binary_object_at(binary, instruction->reference);
	const uint8_t *bytes;
	size_t length;

	if (object && object->type != STT_SECTION)
		return base_name_hash(object->name);
	if (!section || !section->bytes || (section->flags & (SHF_WRITE | SHF_EXECINSTR)))
		return 0;
	bytes = section_bytes_at(section, instruction->reference);
	length = MIN(section->address + section->size - instruction->reference, MAX_STRING_BYTES);
	if (instruction->kind == INSN_USE_ADDRESS)
		length = MIN(length, sizeof(uint32_t));
	else
		length = text_length(bytes, length);
	return length ? hash_bytes(0, bytes, length) : 0;
}
