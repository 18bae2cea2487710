/* annotate.c - a function's code as text or JSON. */
#include <inttypes.h>

#include "base/json.h"
#include "views/code.h"
#include "views/terminal.h"

enum {
	COUNT_COLUMNS = 6,
	ADDRESS_COLUMNS = 10,
	TEXT_COLUMNS = 28,
	NOTE_COLUMN = COUNT_COLUMNS + ADDRESS_COLUMNS + TEXT_COLUMNS + 5,
};

static void write_line(const struct code *code, const struct code_line *line,
		       const struct view_options *options, struct writer *out)
{
	terminal_ink(options, heat_grade(line->count, code->hottest), out);
	writer_printf(out, "%*s", COUNT_COLUMNS,
		      line->count ? figure_count((double)line->count).text : ".");
	terminal_ink(options, line->count ? INK_PLAIN : INK_FAINT, out);
	writer_printf(out, "%*" PRIx64 "  %-*s%s", ADDRESS_COLUMNS, line->address,
		      *line->note ? TEXT_COLUMNS : 0, line->text, *line->note ? " # " : "");
	terminal_end_line(options, NOTE_COLUMN, line->note, out);
}

static void write_text(const struct code *code, const struct view_options *options,
		       struct writer *out)
{
	struct demangle_buffer name;

	vec_foreach (part, &code->parts) {
		writer_text(out, part == code->parts.items ? "" : "\n");
		terminal_ink(options, INK_BOLD, out);
		terminal_end_line(options, 0, function_title(part->function, DEMANGLE_FULL, &name),
				  out);
		if (part == code->parts.items)
			writer_printf(out, "%s\n", code_summarize(code).text);
		for (size_t i = 0; i < part->line_count; i++) {
			const struct code_line *line = &code->lines.items[part->first_line + i];

			writer_text(out, line->starts_block ? "\n" : "");
			write_line(code, line, options, out);
		}
	}
}

static json_t *describe_branch(const struct code *code, const struct code_line *line)
{
	json_t *targets = json_array();

	for (size_t i = 0; i < line->target_count; i++) {
		const struct code_target *target = &code->targets.items[line->first_target + i];

		targets = json_appended(targets, json_pack("{so so}", "address",
							   json_address(target->address), "count",
							   json_count(target->count)));
	}
	return json_pack("{so so so so}", "taken", json_count(line->taken), "not_taken",
			 json_count(line->not_taken), "mispredicts", json_count(line->mispredicts),
			 "targets", targets);
}

static json_t *describe_line(const struct code *code, const struct code_line *line)
{
	bool is_branch = insn_is_branch(line->insn.kind) && code->kind == TRACE_BRANCHES;

	return json_pack("{so ss ss so sb so}", "address", json_address(line->address), "text",
			 line->text, "note", line->note, "count", json_count(line->count),
			 "starts_block", line->starts_block, "branch",
			 is_branch ? describe_branch(code, line) : json_null());
}

int annotate_write(const struct code *code, const struct view_options *options, struct writer *out,
		   struct diag *diag)
{
	const struct function *function = code->parts.items->function;
	struct demangle_buffer name;
	json_t *lines;

	if (options->format == VIEW_TEXT) {
		write_text(code, options, out);
		return 0;
	}
	lines = json_array();
	vec_foreach (line, &code->lines)
		lines = json_appended(lines, describe_line(code, line));
	return json_write(json_pack("{ss so sf so}", "name",
				    function_title(function, DEMANGLE_FULL, &name), "symbol",
				    json_printable(function->name), "misfit_percent",
				    fit_misfit_percent(&code->fit), "instructions", lines),
			  out, diag);
}
