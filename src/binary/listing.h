/* listing.h - a function decoded from start to end, around any islands of data. */
#pragma once

#include "binary/binary.h"

struct listing {
	const struct arch *arch;
	const struct function *function;
	uint64_t *starts;		 /* a bitmap of the offsets at which instructions start */
	VEC(struct insn_found) branches; /* and traps, by offset */
	VEC(uint64_t) loaded_addresses;	 /* what its INSN_LOAD_ADDRESS instructions load */
	bool is_whole;			 /* every byte was decoded */
};

/* Fills in the zeroed @listing. 0 or -ENOMEM. */
int listing_read(struct listing *listing, const struct binary *binary,
		 const struct function *function);
void listing_free(struct listing *listing);

/* Decodes the next batch, for callers that keep no listing. @scan starts zeroed. 0 at the end. */
size_t listing_scan(const struct binary *binary, const struct function *function,
		    struct insn_scan *scan, struct insn_found found[INSN_SCAN_BATCH]);
