/* code.h - one function's instructions, with how often each ran and where its branches went.
 *
 * It resolves only the traces that touch the function. For a BOLTed binary it shows the code that
 * ran, not BOLT's input.
 */
#pragma once

#include "binary/insn.h"
#include "binary/names.h"
#include "profile/fit.h"
#include "views/view.h"

struct code_target {
	uint64_t address, count; /* the address may be TRACE_UNKNOWN */
};

struct code_line {
	uint64_t address;
	struct insn insn;
	bool starts_block;
	const char *text; /* capstone's, or ".byte ..." */
	const char *note; /* for people: the callee, the odds, the targets; or "" */
	uint64_t count;	  /* of the runs through it, or of its plain samples */
	uint64_t taken, not_taken, mispredicts;
	size_t first_target, target_count; /* of an indirect branch, commonest first */
};

/* The function itself, or a cold part of it. */
struct code_part {
	const struct function *function;
	size_t first_line, line_count;
};

struct code {
	const struct binary *binary;
	enum trace_kind kind;
	VEC(struct code_part) parts; /* the function itself comes first */
	VEC(struct code_line) lines;
	VEC(struct code_target) targets;
	uint64_t hottest; /* of the lines' counts */
	struct fit fit;	  /* of the traces that touch the function */
	struct arena strings;
};

/* Fills in the zeroed @code for a whole @function of the request's one source. Call code_free()
 * whatever the result. */
int code_make(struct code *code, const struct export_request *request,
	      const struct function *function, struct diag *diag);
/* The same for the function that function_find() takes @name for. */
int code_make_named(struct code *code, const struct export_request *request, const char *name,
		    struct diag *diag);
void code_free(struct code *code);

/* The line that holds @address, or NULL. */
struct code_line *code_line_at(const struct code *code, uint64_t address);

struct code_summary {
	char text[192];
};

/* One sentence: its size, how much of it ran, and what did not fit. */
struct code_summary code_summarize(const struct code *code);

/* code_text.c: fills in the parts and the lines, without counts. 0 or -ENOMEM. */
int code_disassemble(struct code *code, const struct function *function);

/* code_text.c: fills in the notes, once the counts are there. 0 or -ENOMEM. */
int code_add_notes(struct code *code);

/* annotate.c: as text or JSON. */
int annotate_write(const struct code *code, const struct view_options *options, struct writer *out,
		   struct diag *diag);
