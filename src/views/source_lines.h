/* source_lines.h - where in the source each instruction of a function came from.
 *
 * An instruction's inline stack leads from the function's own line through each inlined callee. A
 * BOLTed binary's instructions are looked up in its original, through BAT. That is exact for
 * branches and the starts of blocks, and for the others unless BOLT changed the length of one
 * before them.
 */
#pragma once

#include "binary/debug_info.h"

struct source_frame {
	const char *function; /* demangled */
	const char *file;
	uint32_t line;
};

/* A zeroed one has no frames. Equal neighbours share their `text`. */
struct source_stack {
	size_t first_frame, frame_count; /* from the outermost on */
	const char *text;		 /* "main.c:12 > parse scan.h:40" */
};

/* The caller sets the binaries and leaves the rest zero. */
struct source_lines {
	const struct binary *binary;
	const struct binary *original; /* of a BOLTed one; may be NULL */
	VEC(struct source_frame) frames;
	struct arena strings;
	struct source_position last_position;
	struct source_stack last_stack;
	const struct unit *unit; /* of the function at `function`; or NULL */
	uint32_t function;
	const struct function *original_function;
};

/* Turns to the binary's function at @index. It has no lines if its DWARF is missing or cannot be
 * read. 0 or -ENOMEM. */
int source_lines_enter(struct source_lines *lines, uint32_t index);

/* Finds the stack of the instruction at @offset in that function. 0 or -ENOMEM. */
int source_lines_find(struct source_lines *lines, uint32_t offset, struct source_stack *out);

void source_lines_free(struct source_lines *lines);
