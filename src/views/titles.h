/* titles.h - the names of the functions in one list, written so that no two rows look the same.
 *
 * C++ names are often too long for a line, and differ only near their ends. Rust's instances of one
 * generic function do not differ at all, once their hashes are dropped. So a long name loses its
 * template arguments, and then its end, only if what is left tells it from the others. Namesakes
 * get their addresses.
 */
#pragma once

#include "base/arena.h"
#include "binary/binary.h"

/* In the place of a number of columns: names stay whole, or are for a page, which wraps them. */
#define TITLES_WHOLE SIZE_MAX
#define TITLES_WRAPPED (SIZE_MAX - 1)

struct title {
	const struct function *function;
	char *text; /* printable */
};

/* A vec (base/vec.h). Start with a zeroed one, and call titles_free() whatever the results. */
struct titles {
	struct title *items;
	size_t count, capacity;
	struct arena texts;
};

/* Both return 0 or -ENOMEM. After the last is added, the texts are fitted to @columns. */
int titles_add(struct titles *titles, const struct function *function);
int titles_finish(struct titles *titles, size_t columns);
void titles_free(struct titles *titles);

/* Whether the demangled name or the symbol holds @text, in either case. Any holds NULL. */
bool title_holds(const struct function *function, const char *text);
