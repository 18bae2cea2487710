#include "binary/references.h"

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

struct search {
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

static bool is_aligned(const struct search *search, uint64_t offset)
{
	return offset < MAX_FAST_BYTES && !(offset & ((1U << search->alignment_bits) - 1));
}

static int map_starts(struct search *search)
{
	const struct binary *binary = search->binary;
	const struct function *last = &binary->functions.items[binary->functions.count - 1];

	search->alignment_bits = binary->image->arch->function_alignment_bits;
	search->code_start = binary->functions.items->address & ~(uint64_t)15;
	search->code_bytes = last->address + last->max_size - search->code_start;
	search->aligned_starts =
		bitmap_new(MIN(search->code_bytes, MAX_FAST_BYTES) >> search->alignment_bits);
	if (!search->aligned_starts)
		return -ENOMEM;
	for (size_t i = 0; i < binary->functions.count; i++) {
		uint64_t offset = binary->functions.items[i].address - search->code_start;

		if (is_aligned(search, offset))
			bitmap_add(search->aligned_starts, offset >> search->alignment_bits);
	}
	return 0;
}

/* The function that holds @address after its start; or NULL. */
static const struct function *function_around(const struct search *search, uint64_t address)
{
	uint64_t offset = address - search->code_start;
	const struct function *function;
	uint32_t index;

	if (offset >= search->code_bytes ||
	    (is_aligned(search, offset) &&
	     bitmap_has(search->aligned_starts, offset >> search->alignment_bits)))
		return NULL;
	index = binary_function_at(search->binary, address);
	function = index == FUNCTION_NONE ? NULL : &search->binary->functions.items[index];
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
	first_target = address + (uint64_t)(int32_t)load_u32(section_bytes_at(section, address));
	routine_foreach (member, binary, function_index(binary, function))
		if (function_holds(&binary->functions.items[member], first_target))
			return true;
	return first_target == function->address + function->size;
}

static int take_insn(const struct search *search, const struct function *function,
		     const struct insn_found *insn, struct references *found)
{
	const struct function *target = function_around(search, insn->target);

	/* Only a branch makes an entry of the padding after a function. */
	if (target && (insn_is_direct(insn->kind) || function_holds(target, insn->target)))
		return note(found, insn->target, REFERENCE_ENTRY);
	if (insn->kind == INSN_LOAD_ADDRESS &&
	    looks_like_table(search->binary, function, insn->target))
		return note(found, insn->target, REFERENCE_TABLE);
	return 0;
}

static int search_function(const struct search *search, const struct function *function,
			   struct references *found)
{
	struct insn_scan scan = { 0 };
	struct insn_found insns[INSN_SCAN_BATCH];

	for (size_t count = listing_scan(search->binary, function, &scan, insns); count;
	     count = listing_scan(search->binary, function, &scan, insns)) {
		size_t outward = 0;

		/* A branch to the very end stands for __builtin_unreachable(). */
		for (size_t i = 0; i < count; i++) {
			bool is_local = insn_is_direct(insns[i].kind) &
					(insns[i].target - function->address <= function->size);

			insns[outward] = insns[i];
			outward += !is_local & (insns[i].kind < INSN_INDIRECT_CALL);
		}
		for (size_t i = 0; i < outward; i++)
			if (take_insn(search, function, &insns[i], found) < 0)
				return -ENOMEM;
	}
	return 0;
}

static int search_functions(void *context, size_t task, unsigned worker)
{
	struct search *search = context;
	const struct function *functions = search->binary->functions.items;
	size_t end = MIN((task + 1) * TASK_FUNCTIONS, search->binary->functions.count);

	for (size_t i = task * TASK_FUNCTIONS; i < end; i++)
		if (function_is_analysable(&functions[i]) &&
		    search_function(search, &functions[i], &search->found[worker]) < 0)
			return -ENOMEM;
	return 0;
}

static int search_relocations(void *context, size_t task, unsigned worker)
{
	struct search *search = context;
	const struct image *image = search->image;
	size_t end = MIN((task + 1) * TASK_RELOCATIONS, relocation_count(search->section));
	uint32_t relative = image->arch->relative_relocation;
	bool is_dynamic = search->section->flags & SHF_ALLOC;
	bool patches_code =
		!is_dynamic && section_is_code(&image->sections.items[search->section->info]);

	for (size_t i = task * TASK_RELOCATIONS; i < end; i++) {
		struct relocation entry = relocation_at(image, search->section, i);
		const struct function *target = NULL;
		bool is_entry;

		if (is_dynamic ? entry.type == relative
			       : image->arch->is_pointer(entry.type, image->is_fixed))
			target = function_around(search, entry.target);
		if (!target)
			continue;
		is_entry = is_dynamic || (patches_code && !function_holds(target, entry.place));
		if (note(&search->found[worker], entry.target,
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

static int search_sections(struct search *search, const struct image *image, bool is_dynamic)
{
	vec_foreach (section, &image->sections) {
		size_t count = relocation_count(section);

		if (!count || is_dynamic != !!(section->flags & SHF_ALLOC) ||
		    (!is_dynamic && !may_point_to_code(image, section)))
			continue;
		search->image = image;
		search->section = section;
		if (parallel_for(howmany(count, TASK_RELOCATIONS), search_relocations, search) < 0)
			return -ENOMEM;
		image_release(section->bytes, section->size);
	}
	return 0;
}

/* Leaves all that was found in the first worker's list, by address. 0 or -ENOMEM. */
static int find_references(struct search *search)
{
	const struct binary *binary = search->binary;
	const struct image *relocated =
		binary->image->has_relocations ? binary->image : binary->companion;
	struct references *all = &search->found[0];

	if (!binary->functions.count)
		return 0;
	if (map_starts(search) < 0)
		return -ENOMEM;
	vec_foreach (address, &binary->state->entry_symbols)
		if (note(all, *address, REFERENCE_ENTRY) < 0)
			return -ENOMEM;
	if (parallel_for(howmany(binary->functions.count, TASK_FUNCTIONS), search_functions,
			 search) < 0)
		return -ENOMEM;
	if (search_sections(search, binary->image, true) < 0)
		return -ENOMEM;
	if (binary->has_relocations && search_sections(search, relocated, false) < 0)
		return -ENOMEM;
	for (size_t i = 1; i < ARRAY_SIZE(search->found); i++)
		if (vec_append(all, &search->found[i]) < 0)
			return -ENOMEM;
	return sort_pairs(all->items, all->count);
}

void references_adopt(const struct binary *binary, struct references *references)
{
	struct binary_state *state = binary->state;

	state->references = *references;
	state->analysis_bytes += references->capacity * sizeof(struct sort_pair);
	state->has_references = true;
	*references = (struct references){ 0 };
}

static void publish_references(const struct binary *binary)
{
	struct search search = { .binary = binary };

	if (find_references(&search) == 0)
		references_adopt(binary, &search.found[0]);
	for (size_t i = 0; i < ARRAY_SIZE(search.found); i++)
		vec_free(&search.found[i]);
	free(search.aligned_starts);
}

bool references_are_known(const struct binary *binary)
{
	return binary->state->has_references;
}

const struct references *references_of(const struct binary *binary)
{
	struct binary_state *state = binary->state;

	if (!state->has_references) {
		pthread_mutex_lock(&state->references_lock);
		if (!state->has_references)
			publish_references(binary);
		pthread_mutex_unlock(&state->references_lock);
	}
	return state->has_references ? &state->references : NULL;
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
