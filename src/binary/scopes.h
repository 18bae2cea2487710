/* scopes.h - the functions of one DWARF unit, and the callees that were inlined into them.
 *
 * A scope is a function's own code or one inlined call. Scopes nest, and the chain from an
 * address's innermost scope to its function is that address's inline stack.
 *
 * Threads: read-only once read.
 */
#pragma once

#include "binary/debug_sections.h"

#define SCOPE_NONE UINT32_MAX

/* Of DWARF's entries within each other, and so of inlined calls. */
#define SCOPES_MAX_DEPTH 1000

struct scope {
	const char *name; /* the linkage name if there is one; "" if it has no name */
	uint32_t parent;  /* SCOPE_NONE for a function */
	uint32_t end;	  /* those that follow it up to this index lie within it */
	uint32_t declaration_line;
	uint32_t call_file, call_line, call_discriminator; /* its place in the parent */
};

struct scope_range {
	uint64_t start, end;
	uint32_t scope;
};

/* Holds from its address up to the next span's. */
struct scope_span {
	uint64_t address;
	uint32_t scope; /* the innermost one, or SCOPE_NONE */
};

struct scopes {
	VEC(struct scope) all;		   /* each before those within it */
	VEC(struct scope_range) functions; /* by address; one for each fragment */
	VEC(struct scope_span) spans;	   /* by address */
	/* Not so with clang's bare line tables, which also leave out most functions. */
	bool has_declaration_lines;
};

/* Fills in the zeroed @scopes from the entry of a @unit, which ends @unit_bytes later. Code that
 * the linker dropped from @image is left out. The names point into the debug sections. 0, -ENOMEM,
 * -ENOEXEC, or -ELOOP past the limit of depth; free the scopes in any case. */
int scopes_read(struct scopes *scopes, Dwarf_Die *unit, size_t unit_bytes,
		const struct image *image);
void scopes_free(struct scopes *scopes);
