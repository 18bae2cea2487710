/* hash.h - uthash, set up so that running out of memory is an error and not an exit. */
#pragma once

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

/* Whether the HASH_ADD of @entry worked. */
#define hash_holds(entry) ((entry)->hh.tbl != NULL)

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
