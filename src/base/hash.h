/* hash.h - hashing with XXH3, and hash tables with uthash.
 *
 * XXH3 is compiled inline, since most keys are short. uthash is set up so that running out of
 * memory is an error and not an exit.
 */
#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

#define HASH_NONFATAL_OOM 1
#define HASH_FUNCTION(key, length, hash) ((hash) = (unsigned)XXH3_64bits(key, length))
#include <uthash.h>

#include "base/util.h"

static inline uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t length)
{
	return XXH3_64bits_withSeed(bytes, length, hash);
}

static inline uint64_t hash_text(uint64_t hash, const char *text)
{
	return hash_bytes(hash, text, strlen(text));
}

static inline uint64_t hash_number(uint64_t hash, uint64_t number)
{
	const uint64_t both[] = { hash, number };

	return XXH3_64bits(both, sizeof(both));
}

/* Whether the HASH_ADD of @entry worked. */
#define hash_holds(entry) ((entry)->hh.tbl != NULL)

/* Adds a zeroed entry whose key, @member, is a copy of @key, and yields it; NULL when out of
 * memory. */
#define hash_add_new(head, member, key) \
	__extension__({ \
		__typeof__(head) new_entry = calloc(1, sizeof(*new_entry)); \
\
		if (new_entry) { \
			new_entry->member = (key); \
			HASH_ADD(hh, head, member, sizeof(new_entry->member), new_entry); \
		} \
		if (new_entry && !hash_holds(new_entry)) { \
			free(new_entry); \
			new_entry = NULL; \
		} \
		new_entry; \
	})

/* Empties the table and hands each entry to @release. */
#define hash_free(head, release) \
	do { \
		__typeof__(head) next_entry = (head); \
\
		HASH_CLEAR(hh, head); \
		while (next_entry) { \
			__typeof__(head) this_entry = next_entry; \
\
			next_entry = this_entry->hh.next; \
			release(this_entry); \
		} \
	} while (0)
