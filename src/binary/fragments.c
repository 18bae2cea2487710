/* fragments.c - ties the parts of a split function together. They stay functions of their own,
 * but share jump tables and landing pads. */
#include "binary/state.h"

/* Each member of a routine is decoded for every other one, so a routine is kept small. */
#define MAX_ROUTINE_MEMBERS 64

/* How many symbols of one name are searched for the only function among them. */
#define MAX_NAMESAKES 64

/* The function of that name in the fragment's own source file, else the global one, else the
 * only one: the linker makes hidden functions local, and files them elsewhere. */
static uint32_t find_parent(const struct binary *binary, const struct symbol *fragment,
			    const char *name)
{
	struct namesakes namesakes = symbols_named(binary, name);
	const struct symbol *parent = namesakes_find(namesakes, symbol_scope(fragment));
	uint32_t only = FUNCTION_NONE;

	if (!parent || parent->function == FUNCTION_NONE)
		parent = namesakes_find(namesakes, SCOPE_GLOBAL);
	if (parent && parent->function != FUNCTION_NONE)
		return parent->function;
	for (size_t i = 0;; i++) {
		parent = namesakes_next(&namesakes);
		if (!parent)
			return only;
		if (i == MAX_NAMESAKES ||
		    (parent->function != FUNCTION_NONE && only != FUNCTION_NONE))
			return FUNCTION_NONE;
		if (parent->function != FUNCTION_NONE)
			only = parent->function;
	}
}

static void join(struct binary *binary, uint32_t fragment, uint32_t parent)
{
	struct function *functions = binary->functions.items;
	size_t size = 0;

	if (parent == FUNCTION_NONE || parent == fragment ||
	    functions[fragment].parent != FUNCTION_NONE ||
	    functions[fragment].next_in_routine != fragment)
		return;
	functions[fragment].parent = parent;
	routine_foreach (member, binary, parent)
		size++;
	if (size < MAX_ROUTINE_MEMBERS) {
		functions[fragment].next_in_routine = functions[parent].next_in_routine;
		functions[parent].next_in_routine = fragment;
	}
}

int fragments_link(struct binary *binary)
{
	vec_foreach (symbol, &binary->symbols) {
		char *name;

		if (!symbol->is_fragment || symbol->function == FUNCTION_NONE)
			continue;
		name = strndup(symbol->name,
			       fragments_parent_length(symbol->name, strlen(symbol->name)));
		if (!name)
			return -ENOMEM;
		join(binary, symbol->function, find_parent(binary, symbol, name));
		free(name);
	}
	return 0;
}
