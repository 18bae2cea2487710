/* annotate.h - one function's instructions, with how often each ran and where its branches went.
 *
 * The function and its cold parts are disassembled into lines. Only the traces that touch them are
 * resolved, so the rest of the profile costs next to nothing. Each straight-line run adds its count
 * to the lines that it covers, and each branch to the line that it leaves. For a BOLTed binary this
 * shows the code that ran, and not the code that BOLT was given.
 */
#pragma once

#include "binary/names.h"
#include "views/source_lines.h"
#include "views/view.h"

struct annotated_target {
	uint64_t address, count; /* the address may be TRACE_UNKNOWN */
};

struct annotated_line {
	uint64_t address;
	struct insn insn;
	bool starts_block;
	const char *text; /* capstone's, or ".byte ..." */
	const char *note; /* for people: the callee, the odds, the targets; or "" */
	uint64_t count;	  /* of the runs through it, or of its plain samples */
	struct source_stack source;
	bool starts_source; /* it has one, and is the first with that one in a stretch of its block
			     */
	uint64_t taken, not_taken, mispredicts;
	size_t first_target, target_count; /* of an indirect branch, commonest first */
};

/* The function itself, or a cold part of it. */
struct annotated_part {
	const struct function *function;
	size_t first_line, line_count;
};

struct annotation {
	const struct binary *binary;
	enum trace_kind kind;
	bool is_inferred; /* the lines count samples, and their branches are inferred from those */
	bool is_scaled;	  /* the counts are, to weigh recordings of different rates */
	VEC(struct annotated_part) parts; /* the function itself comes first */
	VEC(struct annotated_line) lines;
	VEC(struct annotated_target) targets;
	uint64_t hottest; /* of the lines' counts */
	struct fit fit;	  /* of the traces that touch the function */
	struct source_lines sources;
	struct arena strings;
};

/* Fills in the zeroed @code for a whole @function of the request's one source. Call annotate_free()
 * whatever the result. */
int annotate_make(struct annotation *code, const struct export_request *request,
		  const struct function *function, struct diag *diag);
/* The same for the function that function_find() takes @name for. */
int annotate_make_named(struct annotation *code, const struct export_request *request,
			const char *name, struct diag *diag);
void annotate_free(struct annotation *code);

/* The line that holds @address, or NULL. */
struct annotated_line *annotate_line_at(const struct annotation *code, uint64_t address);

struct annotate_summary {
	char text[256];
};

/* One sentence: its size, how much of it ran, and what did not fit. */
struct annotate_summary annotate_summarize(const struct annotation *code);

/* As text or JSON. */
int annotate_write(const struct annotation *code, const struct options *options, struct writer *out,
		   struct diag *diag);
