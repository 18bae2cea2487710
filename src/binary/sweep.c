#include "binary/sweep.h"

#include "base/bitmap.h"
#include "base/parallel.h"
#include "binary/listing.h"
#include "binary/relocation.h"
#include "binary/state.h"

enum {
	TASK_FUNCTIONS = 64,
	TASK_RELOCATIONS = 1 << 14,
};

/* Code beyond this many bytes from the first function is looked up the slow way. */
#define MAX_FAST_BYTES ((uint64_t)4 << 30)

struct sweep {
	const struct binary *binary;
	uint64_t code_start, code_bytes; /* from the first function to the end of the last */
	/* The functions that start where compilers align them: small enough to stay in cache. */
	uint64_t *aligned_starts;
	unsigned alignment_bits;
	/* The relocations at hand. */
	const struct image *image;
	const struct section *section;
	struct references found[PARALLEL_MAX_WORKERS];
};

static bool is_aligned(const struct sweep *sweep, uint64_t offset)
{
	return offset < MAX_FAST_BYTES && !(offset & ((1U << sweep->alignment_bits) - 1));
}

static int map_starts(struct sweep *sweep)
{
	const struct binary *binary = sweep->binary;
	const struct function *last = &binary->functions.items[binary->functions.count - 1];

	sweep->alignment_bits = binary->image->arch->function_alignment_bits;
	sweep->code_start = binary->functions.items->address & ~(uint64_t)15;
	sweep->code_bytes = last->address + last->max_size - sweep->code_start;
	sweep->aligned_starts =
		bitmap_new(MIN(sweep->code_bytes, MAX_FAST_BYTES) >> sweep->alignment_bits);
	if (!sweep->aligned_starts)
		return -ENOMEM;
	for (size_t i = 0; i < binary->functions.count; i++) {
		uint64_t offset = binary->functions.items[i].address - sweep->code_start;

		if (is_aligned(sweep, offset))
			bitmap_add(sweep->aligned_starts, offset >> sweep->alignment_bits);
	}
	return 0;
}

/* The function that holds @address after its start; or NULL. */
static const struct function *function_around(const struct sweep *sweep, uint64_t address)
{
	uint64_t offset = address - sweep->code_start;
	const struct function *function;
	uint32_t index;

	if (offset >= sweep->code_bytes ||
	    (is_aligned(sweep, offset) &&
	     bitmap_has(sweep->aligned_starts, offset >> sweep->alignment_bits)))
		return NULL;
	index = binary_function_at(sweep->binary, address);
	function = index == FUNCTION_NONE ? NULL : &sweep->binary->functions.items[index];
	return function && function->address != address ? function : NULL;
}

static int note(struct references *found, uint64_t address, enum reference_kind kind)
{
	return vec_push(found, (struct sort_pair){ address, kind });
}

/* Compilers align their tables, and asking for that spares a look at most strings. */
static bool looks_like_table(const struct binary *binary, const struct function *function,
			     uint64_t address)
{
	const struct section *section =
		address % 4 ? NULL : image_section_at(binary->image, address);
	uint64_t first_target;

	if (!section || !section->bytes || section_is_code(section) ||
	    section->address + section->size - address < 4)
		return false;
	first_target = address +
		       (uint64_t)(int32_t)load_u32(section->bytes + (address - section->address));
	routine_foreach (member, binary, function_index(binary, function))
		if (function_holds(&binary->functions.items[member], first_target))
			return true;
	return first_target == function->address + function->size;
}

static int take_insn(const struct sweep *sweep, const struct function *function,
		     const struct insn_found *insn, struct references *found)
{
	const struct function *target = function_around(sweep, insn->target);

	/* Only a branch makes an entry of the padding after a function. */
	if (target && (insn_is_direct(insn->kind) || function_holds(target, insn->target)))
		return note(found, insn->target, REFERENCE_ENTRY);
	if (insn->kind == INSN_LOAD_ADDRESS &&
	    looks_like_table(sweep->binary, function, insn->target))
		return note(found, insn->target, REFERENCE_TABLE);
	return 0;
}

static int sweep_function(const struct sweep *sweep, const struct function *function,
			  struct references *found)
{
	struct insn_scan scan = { 0 };
	struct insn_found insns[INSN_SCAN_BATCH];

	for (size_t count; (count = listing_scan(sweep->binary, function, &scan, insns));) {
		size_t outward = 0;

		/* A branch to the very end stands for __builtin_unreachable(). */
		for (size_t i = 0; i < count; i++) {
			bool is_local = insn_is_direct(insns[i].kind) &
					(insns[i].target - function->address <= function->size);

			insns[outward] = insns[i];
			outward += !is_local & (insns[i].kind < INSN_INDIRECT_CALL);
		}
		for (size_t i = 0; i < outward; i++)
			if (take_insn(sweep, function, &insns[i], found) < 0)
				return -ENOMEM;
	}
	return 0;
}

static int sweep_functions(void *context, size_t task, unsigned worker)
{
	struct sweep *sweep = context;
	const struct function *functions = sweep->binary->functions.items;
	size_t end = MIN((task + 1) * TASK_FUNCTIONS, sweep->binary->functions.count);

	for (size_t i = task * TASK_FUNCTIONS; i < end; i++)
		if (function_is_analysable(&functions[i]) &&
		    sweep_function(sweep, &functions[i], &sweep->found[worker]) < 0)
			return -ENOMEM;
	return 0;
}

static int sweep_relocations(void *context, size_t task, unsigned worker)
{
	struct sweep *sweep = context;
	const struct image *image = sweep->image;
	size_t end = MIN((task + 1) * TASK_RELOCATIONS, relocation_count(sweep->section));
	uint32_t relative = image->arch->relative_relocation;
	bool is_dynamic = sweep->section->flags & SHF_ALLOC;
	bool patches_code =
		!is_dynamic && section_is_code(&image->sections.items[sweep->section->info]);

	for (size_t i = task * TASK_RELOCATIONS; i < end; i++) {
		struct relocation entry = relocation_at(image, sweep->section, i);
		const struct function *target = NULL;
		bool is_entry;

		if (is_dynamic ? entry.type == relative
			       : image->arch->is_pointer(entry.type, image->is_fixed))
			target = function_around(sweep, entry.target);
		if (!target)
			continue;
		is_entry = is_dynamic || (patches_code && !function_holds(target, entry.place));
		if (note(&sweep->found[worker], entry.target,
			 is_entry ? REFERENCE_ENTRY : REFERENCE_LABEL) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Whether the linker's relocations in @section can hold pointers into functions. */
static bool may_point_to_code(const struct image *image, const struct section *section)
{
	const struct section *patched;

	if (section->info >= image->sections.count ||
	    !(image->is_fixed || image->arch->has_pointers_in_pic))
		return false;
	patched = &image->sections.items[section->info];
	return (patched->flags & SHF_ALLOC) && strcmp(patched->name, ".eh_frame") != 0 &&
	       strcmp(patched->name, ".gcc_except_table") != 0;
}

static int sweep_sections(struct sweep *sweep, const struct image *image, bool is_dynamic)
{
	vec_foreach (section, &image->sections) {
		size_t count = relocation_count(section);

		if (!count || is_dynamic != !!(section->flags & SHF_ALLOC) ||
		    (!is_dynamic && !may_point_to_code(image, section)))
			continue;
		sweep->image = image;
		sweep->section = section;
		if (parallel_for(howmany(count, TASK_RELOCATIONS), sweep_relocations, sweep) < 0)
			return -ENOMEM;
		image_release(section->bytes, section->size);
	}
	return 0;
}

static int find_references(struct sweep *sweep)
{
	const struct binary *binary = sweep->binary;
	const struct image *image = binary->image;
	int ret = map_starts(sweep);

	vec_foreach (address, &binary->state->entry_symbols)
		if (ret == 0)
			ret = note(sweep->found, *address, REFERENCE_ENTRY);
	if (ret == 0)
		ret = parallel_for(howmany(binary->functions.count, TASK_FUNCTIONS),
				   sweep_functions, sweep);
	if (ret == 0)
		ret = sweep_sections(sweep, image, true);
	if (ret == 0 && binary->has_relocations)
		ret = sweep_sections(sweep, image->has_relocations ? image : binary->companion,
				     false);
	return ret;
}

static bool sweep_all(const struct binary *binary, struct references *out)
{
	struct sweep sweep = { .binary = binary };
	int ret = binary->functions.count ? find_references(&sweep) : 0;

	for (size_t i = 0; i < ARRAY_SIZE(sweep.found); i++) {
		vec_foreach (reference, &sweep.found[i])
			if (ret == 0)
				ret = vec_push(out, *reference);
		vec_free(&sweep.found[i]);
	}
	free(sweep.aligned_starts);
	if (ret < 0 || sort_pairs(out->items, out->count) < 0) {
		vec_free(out);
		return false;
	}
	binary->state->analysis_bytes += out->capacity * sizeof(*out->items);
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

uint64_t references_first(const struct references *references, enum reference_kind kind,
			  uint64_t start, uint64_t end)
{
	for (size_t i = references_from(references, start);
	     i < references->count && references->items[i].key < end; i++)
		if (references->items[i].value == kind)
			return references->items[i].key;
	return end;
}
