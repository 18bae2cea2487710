#include "base/vec.h"

void *vec_grow(void *items, size_t *capacity, size_t count, size_t extra, size_t item_bytes)
{
	size_t wanted;
	void *grown;

	if (__builtin_add_overflow(count, extra, &wanted))
		return items;
	wanted = MAX(wanted, MAX(*capacity * 2, 8));
	grown = reallocarray(items, wanted, item_bytes);
	if (!grown)
		return items;
	*capacity = wanted;
	return grown;
}
