/* sweep.c - one pass over all code and relocations, for what other places say about a function:
 * where it is entered, and where its jump tables start and end. */
#include "base/bitmap.h"
#include "base/parallel.h"
#include "binary/listing.h"
#include "binary/relocation.h"
#include "binary/state.h"

enum {
	TASK_FUNCTIONS = 128,
	TASK_RELOCATIONS = 1 << 14,
};

struct sweep {
	const struct binary *binary;
	struct references *references;
	const struct section *code, *data; /* the sections last met; never NULL */
};

/* The section with contents that holds @address, looked for first in *@recent; or NULL. */
static const struct section *locate(const struct sweep *sweep, const struct section **recent,
				    uint64_t address)
{
	const struct section *section = *recent;

	if (likely(address - section->address < section->size))
		return section;
	section = image_section_at(sweep->binary->image, address);
	return section && section->bytes ? *recent = section : NULL;
}

static void mark(uint64_t *map, const struct section *section, uint64_t address)
{
	bitmap_add_shared(map, section->offset + (address - section->address));
}

static bool mark_code(struct sweep *sweep, uint64_t *map, uint64_t address)
{
	const struct section *section = locate(sweep, &sweep->code, address);

	if (!section || !section_is_code(section))
		return false;
	mark(map, section, address);
	return true;
}

static void take_operand(struct sweep *sweep, const struct function *function,
			 const struct insn_found *insn)
{
	const struct section *section = locate(sweep, &sweep->data, insn->target);
	uint64_t offset, first_entry;

	if (!section)
		return;
	if (section_is_code(section)) {
		if (insn->target != function->address + function->size)
			mark(sweep->references->entries, section, insn->target);
		return;
	}
	offset = insn->target - section->address;
	if (insn->kind != INSN_LOAD_ADDRESS || insn->target % 4 || section->size - offset < 4)
		return;
	first_entry = insn->target + (uint64_t)(int32_t)load_u32(section->bytes + offset);
	if (first_entry == function->address + function->size ||
	    function_relative_at(sweep->binary, function, first_entry))
		mark(sweep->references->tables, section, insn->target);
}

static void sweep_function(struct sweep *sweep, const struct function *function)
{
	struct insn_found found[INSN_SCAN_BATCH];
	struct insn_scan scan = listing_start_scan(sweep->binary, function);

	for (size_t count; (count = listing_scan(sweep->binary, function, &scan, found));) {
		size_t outward = 0;

		/* A branch to the very end stands for __builtin_unreachable(). */
		for (size_t i = 0; i < count; i++) {
			bool is_local = insn_is_direct(found[i].kind) &
					(found[i].target - function->address <= function->size);

			found[outward] = found[i];
			outward += !is_local & (found[i].kind < INSN_INDIRECT_CALL);
		}
		for (size_t i = 0; i < outward; i++) {
			if (insn_is_direct(found[i].kind))
				mark_code(sweep, sweep->references->entries, found[i].target);
			else
				take_operand(sweep, function, &found[i]);
		}
	}
}

static int sweep_functions(void *context, size_t task, unsigned worker)
{
	struct sweep sweep = *(const struct sweep *)context;
	const struct binary *binary = sweep.binary;
	size_t end = MIN((task + 1) * TASK_FUNCTIONS, binary->functions.count);

	(void)worker;
	for (size_t i = task * TASK_FUNCTIONS; i < end; i++)
		if (function_is_analysable(&binary->functions.items[i]))
			sweep_function(&sweep, &binary->functions.items[i]);
	return 0;
}

static bool is_absolute(enum arch arch, uint32_t type)
{
	if (arch == ARCH_X86_64)
		return type == R_X86_64_64 || type == R_X86_64_32 || type == R_X86_64_32S;
	return type == R_AARCH64_ABS64 || type == R_AARCH64_ABS32 ||
	       type == R_AARCH64_ADD_ABS_LO12_NC;
}

static void take_code_relocation(struct sweep *sweep, const struct relocation *entry)
{
	const struct binary *binary = sweep->binary;
	const struct section *section = locate(sweep, &sweep->data, entry->target);
	uint32_t owner;

	if (!section || !section_is_code(section))
		return;
	owner = binary_function_at(binary, entry->place);
	mark(owner != FUNCTION_NONE && owner == binary_function_at(binary, entry->target)
		     ? sweep->references->labels
		     : sweep->references->entries,
	     section, entry->target);
}

static void take_data_relocation(struct sweep *sweep, const struct relocation *entry)
{
	const struct section *section = locate(sweep, &sweep->data, entry->place);
	const struct image *image = sweep->binary->image;
	bool is_offset = image->arch == ARCH_AARCH64 && entry->type == R_AARCH64_PREL32;

	/* Where the loader relocates a pointer, BOLT heeds only that; and not at all if it is
	 * packed. */
	if (is_offset || (image->is_fixed && is_absolute(image->arch, entry->type)))
		mark_code(sweep, sweep->references->labels, entry->target);
	if (section)
		mark(sweep->references->relocated, section, entry->place);
}

struct relocation_sweep {
	struct sweep sweep;
	const struct image *image;
	const struct section *section;
	bool patches_code;
};

static int sweep_relocations(void *context, size_t task, unsigned worker)
{
	const struct relocation_sweep *job = context;
	size_t end = MIN((task + 1) * TASK_RELOCATIONS, relocation_count(job->section));
	enum arch arch = job->image->arch;
	uint32_t relative = arch == ARCH_X86_64 ? R_X86_64_RELATIVE : R_AARCH64_RELATIVE;
	struct sweep sweep = job->sweep;

	(void)worker;
	for (size_t i = task * TASK_RELOCATIONS; i < end; i++) {
		struct relocation entry = relocation_at(job->image, job->section, i);

		if (job->section->flags & SHF_ALLOC) {
			if (entry.type == relative)
				mark_code(&sweep, sweep.references->entries, entry.target);
		} else if (!job->patches_code) {
			take_data_relocation(&sweep, &entry);
		} else if (is_absolute(arch, entry.type)) {
			take_code_relocation(&sweep, &entry);
		}
	}
	return 0;
}

/* Whether the linker's relocations in @section can tell of addresses inside functions. */
static bool tells_of_code(const struct image *image, const struct section *section)
{
	const struct section *patched;

	if (section->info >= image->sections.count)
		return false;
	patched = &image->sections.items[section->info];
	if (section_is_code(patched)) /* position-independent x86 code has no absolute address */
		return image->is_fixed || image->arch != ARCH_X86_64;
	return (patched->flags & SHF_ALLOC) && strcmp(patched->name, ".eh_frame") != 0 &&
	       strcmp(patched->name, ".gcc_except_table") != 0;
}

static void sweep_sections(struct sweep *sweep, const struct image *image, bool is_dynamic)
{
	vec_foreach (section, &image->sections) {
		struct relocation_sweep job = { *sweep, image, section, false };

		if (!section->bytes || is_dynamic != !!(section->flags & SHF_ALLOC))
			continue;

		if (!is_dynamic && !tells_of_code(image, section))
			continue;
		job.patches_code =
			!is_dynamic && section_is_code(&image->sections.items[section->info]);
		parallel_for(howmany(relocation_count(section), TASK_RELOCATIONS),
			     sweep_relocations, &job);
		image_release(section->bytes, relocation_count(section) * sizeof(Elf64_Rela));
	}
}

void sweep_free(struct references *references)
{
	free(references->entries);
	free(references->labels);
	free(references->tables);
	free(references->relocated);
	*references = (struct references){ 0 };
}

static bool sweep_all(const struct binary *binary, struct references *references)
{
	static const struct section nowhere;
	const struct image *image = binary->image;
	struct sweep sweep = { binary, references, &nowhere, &nowhere };

	references->entries = bitmap_new(image->file_size);
	references->labels = bitmap_new(image->file_size);
	references->tables = bitmap_new(image->file_size);
	references->relocated = bitmap_new(image->file_size);
	if (!references->entries || !references->labels || !references->tables ||
	    !references->relocated) {
		sweep_free(references);
		return false;
	}
	vec_foreach (address, &binary->state->entry_symbols)
		mark_code(&sweep, references->entries, *address);
	parallel_for(howmany(binary->functions.count, TASK_FUNCTIONS), sweep_functions, &sweep);
	sweep_sections(&sweep, image, true);
	if (binary->has_relocations)
		sweep_sections(&sweep, image->has_relocations ? image : binary->companion, false);
	/* Most pages of the maps are never touched. */
	binary->state->analysis_bytes += image->file_size / 8;
	return true;
}

const struct references *sweep_references(const struct binary *binary)
{
	struct binary_state *state = binary->state;

	if (!state->is_swept) {
		pthread_mutex_lock(&state->sweep_lock);
		if (!state->is_swept)
			state->is_swept = sweep_all(binary, &state->references);
		pthread_mutex_unlock(&state->sweep_lock);
	}
	return state->is_swept ? &state->references : NULL;
}
