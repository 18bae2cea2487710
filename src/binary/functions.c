/* functions.c - which symbols and unwind entries are functions, and how far each one reaches. */
#include "base/pages.h"
#include "base/writer.h"
#include "binary/state.h"

/* Offsets are 31 bits in BAT. */
#define MAX_FUNCTION_BYTES ((uint64_t)INT32_MAX)

/* Appends a function that has no size or name yet, and returns it. NULL when out of memory. */
static struct function *add_function(struct binary *binary, const struct section *section,
				     uint64_t address, enum function_kind kind)
{
	struct function function = {
		.address = address,
		.code = section_bytes_at(section, address),
		.parent = FUNCTION_NONE,
		.ordinal = (uint32_t)binary->functions.count + 1,
		.kind = kind,
	};

	if (vec_push(&binary->functions, function) < 0)
		return NULL;
	return &binary->functions.items[binary->functions.count - 1];
}

static uint32_t size_within(const struct section *section, uint64_t address, uint64_t size)
{
	return (uint32_t)MIN(size,
			     MIN(section->address + section->size - address, MAX_FUNCTION_BYTES));
}

/* NULL unless the symbol lies in code by its own account too: at the end of one section, it
 * does not name the next. */
static const struct section *code_section_of(const struct binary *binary,
					     const struct symbol *symbol)
{
	const struct section *own;

	if (symbol->section == SHN_ABS)
		return NULL;
	own = &binary->state->symbol_image->sections.items[symbol->section];
	if (!section_is_code(own) || symbol->address == own->address + own->size)
		return NULL;
	return image_code_at(binary->image, symbol->address);
}

/* Whether @symbol, which lies at or after @function in its section, is a mere label of it. */
static bool is_label(const struct function *function, const struct symbol *symbol)
{
	return (!symbol->size && function_holds(function, symbol->address)) ||
	       (symbol->type == STT_NOTYPE && symbol->number);
}

static bool has_two_slashes(const char *name)
{
	const char *slash = strchr(name, '/');

	return slash && strchr(slash + 1, '/');
}

/* Under BAT a function goes by its first name with two slashes, since BOLT's reordering changes
 * the N of name/N. */
static int offer_printed_name(struct binary *binary, struct function *function,
			      const struct symbol *symbol)
{
	const char *name = function->name;

	if (!binary->image->is_bolted || function->printed_name)
		return 0;
	if (symbol->name != function->symbol && strchr(symbol->name, '/'))
		name = symbol_full_name(symbol, false, &binary->state->names);
	if (name && !has_two_slashes(name) && symbol->file_number)
		name = symbol_full_name(symbol, true, &binary->state->names);
	if (name && has_two_slashes(name))
		function->printed_name = name;
	return name ? 0 : -ENOMEM;
}

struct discovery {
	struct binary *binary;
	const struct frame_list *frames;
	size_t next_frame;
	const struct section *section; /* of the newest function */
	unsigned anonymous_count;
};

static struct function *add_from_symbol(struct discovery *discovery, const struct section *section,
					const struct symbol *symbol)
{
	struct binary *binary = discovery->binary;
	struct function *function = add_function(binary, section, symbol->address, FUNCTION_SYMBOL);
	const struct frame_list *frames = discovery->frames;
	char number[PUT_NUMBER_MAX + 1];

	if (!function)
		return NULL;
	discovery->section = section;
	while (discovery->next_frame < frames->count &&
	       frames->items[discovery->next_frame].address <= symbol->address) {
		const struct frame *frame = &frames->items[discovery->next_frame++];

		if (frame->address == symbol->address) {
			function->size = size_within(section, frame->address, frame->size);
			function->lsda = frame->lsda;
		}
	}
	function->symbol = symbol->name;
	if (*symbol->name) {
		function->name = symbol_full_name(symbol, false, &binary->state->names);
	} else {
		*put_decimal(number, discovery->anonymous_count) = '\0';
		function->name = arena_concat(&binary->state->names, "ANONYMOUS.", number);
	}
	return function->name ? function : NULL;
}

static int take_symbol(struct discovery *discovery, struct symbol *symbol)
{
	struct binary *binary = discovery->binary;
	const struct section *section = code_section_of(binary, symbol);
	struct function *last = NULL;

	if (!section)
		return 0;
	if (section == discovery->section)
		last = &binary->functions.items[binary->functions.count - 1];
	if (last && symbol->type != STT_FUNC &&
	    (last->size ? function_holds(last, symbol->address) : is_label(last, symbol))) {
		last->holds_data |= symbol->address != last->address && !is_label(last, symbol);
		return 0;
	}
	if (last && symbol->address != last->address && function_holds(last, symbol->address))
		return 0; /* a secondary entry, which measure() notes */
	if (!last || symbol->address != last->address)
		last = add_from_symbol(discovery, section, symbol);
	if (!last)
		return -ENOMEM;
	last->size = MAX(last->size, size_within(section, symbol->address, symbol->size));
	symbol->function = last->ordinal - 1;
	return offer_printed_name(binary, last, symbol);
}

DEFINE_RISING_ORDER(compare_addresses, struct function, address)

/* Brings the functions from @sorted on into order among those before them. */
static int merge_new_functions(struct binary *binary, size_t sorted)
{
	struct function *all = binary->functions.items, *added;
	size_t count = binary->functions.count - sorted;

	if (!count)
		return 0;
	added = reallocarray(NULL, count, sizeof(*added));
	if (!added)
		return -ENOMEM;
	memcpy(added, all + sorted, count * sizeof(*added));
	qsort(added, count, sizeof(*added), compare_addresses);
	while (count) {
		size_t to = sorted + count - 1;

		if (sorted && all[sorted - 1].address > added[count - 1].address)
			all[to] = all[--sorted];
		else
			all[to] = added[--count];
	}
	free(added);
	return 0;
}

static struct function *add_nameless(struct binary *binary, const struct section *section,
				     uint64_t address, const char *prefix)
{
	struct function *function = add_function(binary, section, address, FUNCTION_NAMELESS);
	char digits[PUT_NUMBER_MAX + 1];

	if (!function)
		return NULL;
	*put_hex(digits, address) = '\0';
	function->name = arena_concat(&binary->state->names, prefix, digits);
	return function->name ? function : NULL;
}

static int add_from_plt(struct binary *binary, struct diag *diag)
{
	size_t sorted = binary->functions.count;
	struct plt_slots slots = { 0 };
	int ret = plt_read(binary, &slots, diag);

	if (ret < 0)
		goto out;
	vec_foreach (slot, &slots) {
		enum function_kind kind = slot->offset ? FUNCTION_PLT : FUNCTION_PSEUDO;
		uint64_t address = slot->section->address + slot->offset;
		struct function *function = functions_starting_at(binary, sorted, address);

		if (function) {
			function->kind = kind;
			continue;
		}
		function = add_function(binary, slot->section, address, kind);
		if (!function) {
			ret = diag_nomem(diag);
			goto out;
		}
		function->name = slot->name;
	}
	ret = merge_new_functions(binary, sorted) < 0 ? diag_nomem(diag) : 0;
out:
	vec_free(&slots);
	return ret;
}

static int add_from_frames(struct binary *binary, const struct frame_list *frames)
{
	size_t sorted = binary->functions.count, below = 0;
	uint64_t covered_to = 0;

	vec_foreach (frame, frames) {
		const struct section *section;
		struct function *function;

		for (; below < sorted && binary->functions.items[below].address <= frame->address;
		     below++)
			covered_to = binary->functions.items[below].address +
				     MAX(binary->functions.items[below].size, 1);
		section = frame->address < covered_to
				  ? NULL
				  : image_code_at(binary->image, frame->address);
		if (!section)
			continue;
		function = add_nameless(binary, section, frame->address, "__BOLT_FDE_FUNCat");
		if (!function)
			return -ENOMEM;
		function->size = size_within(section, frame->address, frame->size);
		function->lsda = frame->lsda;
		covered_to = function->address + function->size;
	}
	return merge_new_functions(binary, sorted);
}

static int add_veneer(struct binary *binary, const struct section *section, uint64_t address)
{
	struct function *veneer = add_nameless(binary, section, address, "FUNCat0x");

	if (veneer)
		veneer->size = binary->image->arch->veneer_bytes;
	return veneer ? 0 : -ENOMEM;
}

/* gold gives its veneers no symbols, so they are looked for between the functions. */
static int add_veneers(struct binary *binary)
{
	const struct arch *arch = binary->image->arch;
	size_t sorted = binary->functions.count;

	for (size_t i = 0; arch->is_veneer && i < sorted; i++) {
		const struct function *before = &binary->functions.items[i];
		const struct section *section = image_section_at(binary->image, before->address);
		uint64_t at = before->address - section->address + before->size,
			 end = section->size;

		if (!before->size)
			continue;
		if (i + 1 < sorted)
			end = MIN(end, before[1].address - section->address);
		for (; at + arch->veneer_bytes <= end; at += arch->insn_alignment)
			if (arch->is_veneer(section->bytes + at) &&
			    add_veneer(binary, section, section->address + at) < 0)
				return -ENOMEM;
	}
	return merge_new_functions(binary, sorted);
}

/* Sets the size with padding, passing over the labels from symbol *@next on. An unwind entry may
 * claim the functions that follow it, and is cut short then. */
static int measure(struct binary *binary, struct function *function, size_t *next)
{
	const struct section *section = image_section_at(binary->image, function->address);
	uint64_t end = section->address + section->size;

	if (function + 1 < binary->functions.items + binary->functions.count)
		end = MIN(end, function[1].address);
	for (; *next < binary->symbols.count && binary->symbols.items[*next].address < end;
	     ++*next) {
		const struct symbol *symbol = &binary->symbols.items[*next];

		if (symbol->address <= function->address)
			continue;
		if (!is_label(function, symbol) && !function_holds(function, symbol->address))
			end = symbol->address;
		else if (!starts_with(symbol->name, ".L") &&
			 vec_push(&binary->state->entry_symbols, symbol->address) < 0)
			return -ENOMEM;
	}
	function->max_size = size_within(section, function->address, end - function->address);
	if (!function->size || function->size > function->max_size)
		function->size = function->max_size;
	return 0;
}

/* Functions have moved since symbols were told their indexes. */
static int index_functions(struct binary *binary)
{
	uint32_t *index_of = calloc(binary->functions.count + 1, sizeof(*index_of));

	if (!index_of)
		return -ENOMEM;
	for (uint32_t i = 0; i < binary->functions.count; i++) {
		struct function *function = &binary->functions.items[i];

		index_of[function->ordinal - 1] = i;
		function->next_in_routine = i;
		if (!function->printed_name)
			function->printed_name = function->name;
		if (function_is_plt(function) && vec_push(&binary->state->plt_slots, i) < 0) {
			free(index_of);
			return -ENOMEM;
		}
	}
	vec_foreach (symbol, &binary->symbols)
		if (symbol->function != FUNCTION_NONE)
			symbol->function = index_of[symbol->function];
	free(index_of);
	return 0;
}

/* Makes about one slice for each function, so that a look-up seldom has to search. */
static int slice_addresses(struct binary *binary)
{
	const struct function *functions = binary->functions.items;
	struct binary_state *state = binary->state;
	size_t count = binary->functions.count;
	uint64_t span = count ? functions[count - 1].address - functions->address : 0;

	while (span >> state->slice_bits > count)
		state->slice_bits++;
	state->functions_below = calloc(count + 3, sizeof(*state->functions_below));
	if (!state->functions_below)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		state->functions_below[((functions[i].address - functions->address) >>
					state->slice_bits) +
				       1]++;
	for (size_t i = 1; i < count + 3; i++)
		state->functions_below[i] += state->functions_below[i - 1];
	return 0;
}

uint32_t binary_function_at(const struct binary *binary, uint64_t address)
{
	const struct function *functions = binary->functions.items;
	size_t count = binary->functions.count, index;
	const uint32_t *below;

	if (!count || address < functions->address)
		return FUNCTION_NONE;
	below = &binary->state->functions_below[MIN(
		(address - functions->address) >> binary->state->slice_bits, count + 1)];
	index = below[0] +
		count_up_to(functions + below[0], below[1] - below[0], address, address) - 1;
	return address - functions[index].address < functions[index].max_size ? (uint32_t)index
									      : FUNCTION_NONE;
}

static int add_from_symbols(struct binary *binary, const struct frame_list *frames)
{
	struct discovery discovery = { .binary = binary, .frames = frames };

	if (vec_reserve(&binary->functions, frames->count + frames->count / 8) < 0)
		return -ENOMEM;
	pages_prefer_huge(binary->functions.items,
			  frames->count * sizeof(*binary->functions.items));
	vec_foreach (symbol, &binary->symbols) {
		if (take_symbol(&discovery, symbol) < 0)
			return -ENOMEM;
		discovery.anonymous_count += !symbol->name[0];
	}
	return 0;
}

int functions_discover(struct binary *binary, const struct frame_list *frames, struct diag *diag)
{
	size_t next_symbol = 0;
	int ret;

	if (add_from_symbols(binary, frames) < 0)
		return diag_nomem(diag);
	ret = add_from_plt(binary, diag);
	if (ret < 0)
		return ret;
	if (add_from_frames(binary, frames) < 0 || add_veneers(binary) < 0)
		return diag_nomem(diag);
	vec_foreach (function, &binary->functions)
		if (measure(binary, function, &next_symbol) < 0)
			return diag_nomem(diag);
	return index_functions(binary) < 0 || slice_addresses(binary) < 0 ? diag_nomem(diag) : 0;
}
