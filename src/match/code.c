#include "match/code.h"

#include <elf.h>

#include "binary/aarch64.h"
#include "match/hash.h"
#include "match/names.h"

enum {
	MAX_STRING_BYTES = 128,
	/* No linker puts a program lower, so smaller numbers are not addresses. */
	MIN_FIXED_ADDRESS = 0x10000,
};

/* The immediate after a displacement takes this many bytes. */
static const uint8_t x86_immediate_bytes[] = { 0, 1, 2, 4 };

static bool is_fixed_address(const struct image *image, uint64_t value)
{
	if (!image->is_fixed || value < MIN_FIXED_ADDRESS)
		return false;
	vec_foreach (segment, &image->segments)
		if (value - segment->address <= segment->memory_size)
			return true;
	return false;
}

/* Finds address fields by their values, which spares decoding the operands. */
static void mask_x86(const struct walk *walk, struct instruction *instruction)
{
	uint64_t end = walk->function->address + walk->offset;
	bool is_relative = instruction->reference;

	if (insn_is_direct(instruction->kind) && instruction->length < 5)
		instruction->bytes[instruction->length - 1] = 0;
	for (size_t i = 0; i < ARRAY_SIZE(x86_immediate_bytes); i++) {
		int at = instruction->length - 4 - x86_immediate_bytes[i];
		uint32_t field;

		if (at < 1)
			return;
		field = load_u32(instruction->bytes + at);
		if (is_relative && field == (uint32_t)(instruction->reference - end)) {
			memset(instruction->bytes + at, 0, 4);
			return;
		}
		if (is_fixed_address(walk->binary->image, field)) {
			memset(instruction->bytes + at, 0, 4);
			instruction->reference = is_relative ? instruction->reference : field;
			i = MAX(i, ARRAY_SIZE(x86_immediate_bytes) - 2); /* no field overlaps it */
		}
	}
}

/* Follows an address from its adrp to the add, load or store that supplies the low bits. Returns
 * the bits of @word that hold a part of it. */
static uint32_t follow_page(struct walk *walk, uint32_t word, struct instruction *instruction)
{
	uint64_t page = walk->pages[word >> 5 & 31], *written = &walk->pages[word & 31];
	bool is_add = (word & 0xffc00000) == 0x91000000;
	bool is_access = (word & 0x3b000000) == 0x39000000;
	bool is_vector = word >> 26 & 1;

	if ((word & 0x9f000000) == 0x90000000) { /* adrp */
		*written = ((walk->function->address + instruction->offset) & ~(uint64_t)0xfff) +
			   (aarch64_adr_immediate(word) << 12);
		return 0x60ffffe0;
	}
	if ((word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000 ||
	    (is_access && !is_vector && (word >> 22 & 3))) /* integer arithmetic, or a load */
		*written = 0;
	if (!page || !(is_add || is_access))
		return 0;
	instruction->reference = page + ((word >> 10 & 0xfff) << (is_add ? 0 : word >> 30));
	if (is_access && is_vector && (word >> 23 & 1)) /* 16 bytes */
		instruction->reference = page + ((word >> 10 & 0xfff) << 4);
	instruction->kind = is_add ? INSN_LOAD_ADDRESS : INSN_USE_ADDRESS;
	return 0x003ffc00;
}

static void mask_aarch64(struct walk *walk, struct instruction *instruction)
{
	uint32_t word = load_u32(instruction->bytes);

	if (instruction->kind == INSN_CALL || instruction->kind == INSN_JUMP)
		word &= 0xfc000000;
	else if (instruction->kind == INSN_CONDITIONAL)
		word &= (word & 0x7e000000) == 0x36000000 ? 0xfff8001f : 0xff00001f;
	else if (instruction->kind == INSN_LOAD_ADDRESS)
		word &= 0x9f00001f;
	else if ((word & 0x3b000000) == 0x18000000) /* a load from a literal pool */
		word &= 0xff00001f;
	else
		word &= ~follow_page(walk, word, instruction);
	memcpy(instruction->bytes, &word, sizeof(word));
}

bool code_next(struct walk *walk, struct instruction *out)
{
	const struct function *function = walk->function;
	enum arch arch = walk->binary->image->arch;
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
	if (arch == ARCH_AARCH64)
		mask_aarch64(walk, out);
	else if (out->reference || walk->binary->image->is_fixed)
		mask_x86(walk, out);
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

uint32_t routine_of(const struct binary *binary, uint32_t function)
{
	uint32_t lowest = function;

	routine_foreach (member, binary, function) {
		if (binary->functions.items[member].parent == FUNCTION_NONE)
			return member;
		lowest = MIN(lowest, member);
	}
	return lowest;
}

uint64_t routine_bytes(const struct binary *binary, uint32_t head)
{
	uint64_t bytes = 0;

	routine_foreach (member, binary, head)
		bytes += binary->functions.items[member].size;
	return bytes;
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
		return names_base_hash(object->name);
	if (!section || !section->bytes || (section->flags & (SHF_WRITE | SHF_EXECINSTR)))
		return 0;
	bytes = section->bytes + (instruction->reference - section->address);
	length = MIN(section->address + section->size - instruction->reference, MAX_STRING_BYTES);
	if (instruction->kind == INSN_USE_ADDRESS)
		length = MIN(length, sizeof(uint32_t));
	else
		length = text_length(bytes, length);
	return length ? hash_bytes(0, bytes, length) : 0;
}
