#include "base/arena.h"

#include "base/pages.h"

#define FIRST_CHUNK_BYTES ((size_t)16 << 10)

struct arena_chunk {
	struct arena_chunk *older;
	char bytes[];
};

static char *allocate(struct arena *arena, size_t size)
{
	if (!arena->chunk || arena->capacity - arena->used < size) {
		size_t capacity = MAX(size, MAX(arena->total_bytes / 2, FIRST_CHUNK_BYTES));
		struct arena_chunk *chunk = malloc(sizeof(*chunk) + capacity);

		if (!chunk)
			return NULL;
		pages_prefer_huge(chunk, capacity);
		chunk->older = arena->chunk;
		*arena = (struct arena){ chunk, 0, capacity, arena->total_bytes + capacity };
	}
	arena->used += size;
	return arena->chunk->bytes + arena->used - size;
}

char *arena_join(struct arena *arena, const char *const *parts)
{
	size_t size = 1;
	char *text;

	for (const char *const *part = parts; *part; part++)
		size += strlen(*part);
	text = allocate(arena, size);
	for (char *end = text; text && *parts; parts++)
		end = stpcpy(end, *parts);
	return text;
}

void arena_free(struct arena *arena)
{
	while (arena->chunk) {
		struct arena_chunk *older = arena->chunk->older;

		free(arena->chunk);
		arena->chunk = older;
	}
	*arena = (struct arena){ 0 };
}
