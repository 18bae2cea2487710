/* jump_tables.h - the jump tables of a function and its fragments.
 *
 * A binary does not say where a table starts or ends. The architecture recognises the code that
 * jumps through one, which gives its start. As in BOLT, entries are then read for as long as they
 * lead to instructions of the routine, up to the next table or the end of the table's symbol.
 */
#pragma once

#include "binary/listing.h"
#include "binary/state.h"

struct jump_table {
	uint64_t address;
	const struct function *owner; /* whose code uses it */
	uint8_t entry_bytes;
	bool is_fixed; /* a lone read-only pointer */
	size_t first_target, target_count;
};

/* An indirect jump through a table. Any number may share one. */
struct table_jump {
	uint32_t offset;
	uint32_t load; /* the offset of the instruction that names the table */
	size_t table;  /* its index */
};

struct jump_tables {
	VEC(struct jump_table) tables; /* by address; one without targets turned out to be none */
	VEC(uint64_t) targets;	       /* addresses of instructions, rising within each table */
	VEC(struct table_jump) jumps;  /* of the routine's first function, by offset */
};

/* Fills in the zeroed @out from the listings of a whole routine. 0 or -ENOMEM. */
int jump_tables_find(const struct binary *binary, const struct references *references,
		     const struct listing *members, size_t member_count, struct jump_tables *out);
void jump_tables_free(struct jump_tables *tables);
