/* probes.h - the pseudo-probes that clang's -fpseudo-probe-for-profiling leaves in a binary.
 *
 * A probe marks a block or a call as it was before optimisation, and every copy of that code keeps
 * the mark. .pseudo_probe has a tree for each function's symbol, with a node for each inlined call.
 * A node names its function by a GUID, which is the start of the name's MD5 hash, and gives
 * addresses from the symbol's on. .pseudo_probe_desc has the name and checksum of each GUID.
 */
#pragma once

#include "binary/binary.h"

#define PROBE_NODE_NONE UINT32_MAX
#define PROBE_ENTRY_INDEX 1

struct probe_node {
	const char *name;
	uint64_t checksum;
	uint32_t parent;     /* PROBE_NODE_NONE for a function's own code */
	uint32_t call_index; /* of the parent's probe at which it was inlined */
};

struct probe {
	uint64_t address;
	uint32_t node, index, discriminator;
	bool is_call;
};

struct probes {
	VEC(struct probe_node) nodes; /* each before those within it */
	VEC(struct probe) all;
	/* For each wanted function of the binary, its name in the probes; else NULL. */
	const char **function_names;
	struct arena names;
};

bool probes_exist(const struct binary *binary);

/* Fills in the zeroed @probes with those of the functions that @is_wanted marks. Free them whatever
 * the result. -ENOEXEC if the sections are malformed. */
int probes_read(struct probes *probes, const struct binary *binary, const bool *is_wanted,
		struct diag *diag);
void probes_free(struct probes *probes);

/* The length of @symbol without the suffixes that LLVM's profiles drop: .llvm.N and .part.N. */
size_t canonical_name_length(const char *symbol);
