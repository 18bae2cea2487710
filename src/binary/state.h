/* state.h - what the files of this folder share of a binary, and the steps that build one. */
#pragma once

#include "binary/minidebug.h"
#include "binary/patch_sites.h"
#include "binary/references.h"
#include "binary/unwind.h"

/* Data inside code, which a mapping symbol marks. */
struct island {
	uint64_t address, end;
};

/* Whether the bytes after a function count as part of it. */
enum padding {
	PADDING_UNKNOWN,
	PADDING_OWNED,
	PADDING_FOREIGN,
};

struct binary_state {
	/* Fixed once the binary is open. */
	const struct image *symbol_image; /* the one that `symbols` come from */
	struct minidebug minidebug;
	struct patch_sites patch_sites;
	struct arena names;
	/* The hash of each name, and the index, plus scope << 32 where the hash is shared. */
	VEC(struct sort_pair) symbols_by_name;
	VEC(uint32_t) plt_slots;     /* functions */
	VEC(uint64_t) entry_symbols; /* addresses inside functions */
	VEC(struct island) islands;  /* by address */
	/* For each equal slice of the addresses from the first function on, and for one past the
	 * last: how many functions start below it. */
	uint32_t *functions_below;
	unsigned slice_bits;

	/* Computed on demand. */
	pthread_mutex_t references_lock;
	atomic_bool has_references; /* publishes `references` */
	struct references references;
	_Atomic(struct cfg *) *cfgs; /* by function */
	_Atomic uint8_t *paddings;   /* likewise; enum padding */
	struct debug_info *debug_info;
	atomic_size_t analysis_bytes;
};

/* symbols.c: reads, sorts and numbers the symbols. */
int symbols_read(struct binary *binary, struct diag *diag);

#define SCOPE_GLOBAL 0

/* One number for the global symbols, and one for the local ones of each source file. */
static inline uint32_t symbol_scope(const struct symbol *symbol)
{
	return symbol->number ? symbol->unit + 1 : SCOPE_GLOBAL;
}

/* The symbols of one name, by scope and then address. */
struct namesakes {
	const struct symbol *symbols;
	const char *name;
	const struct sort_pair *order; /* the part of symbols_by_name with its hash */
	size_t count;
};

struct namesakes symbols_named(const struct binary *binary, const char *name);

/* Takes the first of them away; NULL if none is left. */
const struct symbol *namesakes_next(struct namesakes *namesakes);

/* The first of them in @scope, or NULL. */
const struct symbol *namesakes_find(struct namesakes namesakes, uint32_t scope);

/* The index of the first symbol at or above @address. */
size_t symbols_from(const struct binary *binary, uint64_t address);

/* functions.c: finds the functions and their extents. */
int functions_discover(struct binary *binary, const struct frame_list *frames, struct diag *diag);

/* The function that starts at @at, among the first @count, which must be in order; or NULL. */
static inline struct function *functions_starting_at(const struct binary *binary, size_t count,
						     uint64_t at)
{
	struct function *functions = binary->functions.items;
	size_t below = count_up_to(functions, count, address, at);

	return below && functions[below - 1].address == at ? &functions[below - 1] : NULL;
}

/* A vec (base/vec.h). */
struct plt_slots {
	struct plt_slot {
		const struct section *section;
		uint64_t offset;
		const char *name;
	} * items;
	size_t count, capacity;
};

/* plt.c: lists the slots that it can name, once the functions with symbols are known. */
int plt_read(struct binary *binary, struct plt_slots *slots, struct diag *diag);

/* fragments.c: links each of foo.cold and its like to its parent. 0 or -ENOMEM. */
int fragments_link(struct binary *binary);

/* symbols.c: the length of "foo" in "foo.cold", "foo.cold.1" or "foo.warm"; 0 for any other name.
 */
size_t fragments_parent_length(const char *name, size_t length);

/* cfg.c: one allocation of *bytes, freed with free(). NULL when out of memory. */
struct cfg *cfg_build(const struct binary *binary, const struct function *function, size_t *bytes);

static inline bool function_is_analysable(const struct function *function)
{
	return !function_is_plt(function) && !function->holds_data && function->size;
}
