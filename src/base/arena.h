/* arena.h - many strings that are freed together. A zeroed arena is empty. */
#pragma once

#include "base/util.h"

struct arena {
	struct arena_chunk *chunk;
	size_t used, capacity; /* of the newest chunk */
	size_t total_bytes;
};

/* The concatenation of @parts, which end with NULL; or NULL when out of memory. */
char *arena_join(struct arena *arena, const char *const *parts);
#define arena_concat(arena, ...) arena_join(arena, (const char *const[]){ __VA_ARGS__, NULL })

void arena_free(struct arena *arena);
