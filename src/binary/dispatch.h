/* dispatch.h - recognises the x86-64 code that jumps through a table.
 *
 *	jmp *T(,idx,8)
 *	mov T(,idx,8),r ... jmp *r
 *	lea T(%rip),a ... movslq (a,idx,4),b ... add of a and b ... jmp *sum
 *
 * Like BOLT it looks backwards in address order, whatever the control flow.
 */
#pragma once

#include "binary/listing.h"

/* For all jumps of one function. Starts with only the listing set. */
struct dispatch_search {
	const struct listing *listing;
	uint32_t *writes; /* by offset: a mask of the registers written there, once it is known */
	uint64_t steps;	  /* instructions looked back at so far */
};

struct dispatch {
	uint64_t table; /* 0 if the jump has none of the forms */
	uint32_t load;	/* the offset of the instruction that names the table */
	uint8_t entry_bytes;
};

/* Looks at the indirect jump at @offset. 0 or -ENOMEM. */
int dispatch_match(struct dispatch_search *search, uint32_t offset, struct dispatch *out);
void dispatch_search_free(struct dispatch_search *search);
