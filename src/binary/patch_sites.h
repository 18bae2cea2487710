/* patch_sites.h - the places where a running Linux kernel's code differs from vmlinux.
 *
 * The kernel rewrites itself when it boots and while it runs. It turns nops into jumps and back
 * (static keys), redirects or removes calls (static calls, ftrace), replaces thunks with plain
 * returns and indirect branches, and picks instructions for the CPU (alternatives, paravirtual
 * sites). vmlinux has a table of the sites of each kind. What a trace does at such a site says
 * nothing of whether it belongs to the file.
 *
 * Threads: read-only once the binary is open.
 */
#pragma once

#include "binary/binary.h"

enum patch_kind {
	PATCH_ANY,
	PATCH_STATIC_KEY, /* a nop or a jump to `target`; BOLT makes it a conditional branch */
	PATCH_RETURN,	  /* a jump to the return thunk, which may have become a return */
};

struct patch_site {
	uint64_t address, target;
	uint32_t length;
	uint8_t kind; /* enum patch_kind */
};

/* Empty unless the binary is a kernel. */
struct patch_sites {
	struct patch_site *items; /* a vec, by address; they do not overlap */
	size_t count, capacity;
	uint64_t entry_start, entry_end; /* the code where interrupts and exceptions arrive */
};

/* Needs the binary's symbols. Also adds the fixups of its exception table to its entry points. 0 or
 * -ENOMEM. */
int patch_sites_read(const struct binary *binary, struct patch_sites *out);

/* The site that holds @address, or NULL. */
const struct patch_site *patch_site_at(const struct binary *binary, uint64_t address);

/* Whether any instruction can be followed by one at @address, as an interrupt enters there. */
bool binary_is_entry_code(const struct binary *binary, uint64_t address);
