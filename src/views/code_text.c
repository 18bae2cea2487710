/* code_text.c - the words of a function's lines: its instructions, and the notes on its branches.
 */
#include <inttypes.h>
#include <stdio.h>

#include "binary/bat.h"
#include "binary/cfg.h"
#include "binary/disasm.h"
#include "views/code.h"
#include "views/figure.h"

enum {
	DATA_LINE_BYTES = 4,
	MAX_INSTRUCTION_BYTES = 15,
	MAX_TARGETS_NOTED = 3,
};

/* The instruction at @offset; one without a length where there is data. */
static struct insn decode(const struct code *code, const struct function *function,
			  const struct cfg *cfg, uint32_t offset)
{
	const struct arch *arch = code->binary->image->arch;
	/* BOLT takes some prefixes for instructions of their own, but people do not. */
	uint8_t prefix = arch->lone_prefix && function->code[offset] == arch->lone_prefix;
	struct insn insn = insn_decode(arch, function->code + offset + prefix,
				       function->address + offset + prefix);

	insn.length += insn.length ? prefix : 0;
	if (insn.length > function->size - offset ||
	    (cfg->block_count && !bitmap_has(cfg->instructions, offset)))
		return (struct insn){ 0 };
	return insn;
}

static uint8_t data_length(const struct function *function, const struct cfg *cfg, uint32_t offset)
{
	uint32_t end = offset + MIN(DATA_LINE_BYTES, function->size - offset);

	return (uint8_t)((cfg->block_count ? bitmap_next(cfg->instructions, offset + 1, end)
					   : end) -
			 offset);
}

static const char *spell_bytes(struct code *code, const uint8_t *bytes, size_t length)
{
	char text[sizeof(", 0x00") * (MAX_INSTRUCTION_BYTES + 2)];
	char *at = stpcpy(text, ".byte");

	for (size_t i = 0; i < MIN(length, MAX_INSTRUCTION_BYTES + 1); i++)
		at += sprintf(at, "%s 0x%02x", i ? "," : "", bytes[i]);
	return arena_concat(&code->strings, text);
}

/* capstone is believed only where it agrees on the length. */
static const char *spell(struct code *code, const uint8_t *bytes, const struct code_line *line)
{
	const cs_insn *insn =
		disasm_decode(code->binary->image->arch, bytes, line->insn.length, line->address);

	if (!insn || insn->size != line->insn.length)
		return spell_bytes(code, bytes, line->insn.length);
	return arena_concat(&code->strings, insn->mnemonic, *insn->op_str ? " " : "", insn->op_str);
}

/* BAT knows the blocks that BOLT was given; those that it added follow a branch. */
static void mark_moved_blocks(struct code *code, const struct code_part *part,
			      const struct bat_map *map)
{
	const struct bat_entry *entries = bat_entries(code->binary->bat, map);
	struct code_line *lines = code->lines.items + part->first_line;

	for (uint32_t i = 0; i < map->entry_count; i++)
		if (!entries[i].is_branch && entries[i].output_offset < part->function->size)
			code_line_at(code, part->function->address + entries[i].output_offset)
				->starts_block = true;
	for (size_t i = 1; i < part->line_count; i++)
		lines[i].starts_block |= lines[i - 1].insn.kind == INSN_CONDITIONAL ||
					 insn_is_barrier(lines[i - 1].insn.kind);
}

static int add_part(struct code *code, uint32_t index)
{
	static const struct cfg no_blocks;
	const struct function *function = &code->binary->functions.items[index];
	const struct bat_map *map = bat_map_of(code->binary->bat, index);
	/* Finding blocks takes a sweep of the whole binary, which BAT spares. */
	const struct cfg *cfg = map ? &no_blocks : binary_cfg(code->binary, index);
	struct code_part part = { .function = function, .first_line = code->lines.count };

	if (!cfg)
		return -ENOMEM;
	for (uint32_t offset = 0; offset < function->size; part.line_count++) {
		const uint8_t *bytes = function->code + offset;
		struct code_line line = {
			.address = function->address + offset,
			.insn = decode(code, function, cfg, offset),
			.starts_block =
				!offset || (cfg->block_count &&
					    cfg->blocks[cfg_block_at(cfg, offset)].start == offset),
		};

		if (line.insn.length) {
			line.text = spell(code, bytes, &line);
		} else {
			line.insn.length = data_length(function, cfg, offset);
			line.text = spell_bytes(code, bytes, line.insn.length);
		}
		if (!line.text || vec_push(&code->lines, line) < 0)
			return -ENOMEM;
		offset += line.insn.length;
	}
	if (vec_push(&code->parts, part) < 0)
		return -ENOMEM;
	if (map)
		mark_moved_blocks(code, &part, map);
	return 0;
}

int code_disassemble(struct code *code, const struct function *function)
{
	routine_foreach (member, code->binary, function_index(code->binary, function))
		if (add_part(code, member) < 0)
			return -ENOMEM;
	return 0;
}

static void write_place(const struct code *code, uint64_t address, struct writer *out)
{
	uint32_t index = binary_function_at(code->binary, address);
	const struct function *function;
	struct demangle_buffer name;

	if (index == FUNCTION_NONE) {
		writer_text(out, "[outside]");
		return;
	}
	function = &code->binary->functions.items[index];
	if (function == code->parts.items->function && address != function->address) {
		writer_printf(out, "0x%" PRIx64, address);
		return;
	}
	writer_text(out, function_title(function, DEMANGLE_NAME_ONLY, &name));
	if (address != function->address)
		writer_printf(out, "+0x%" PRIx64, address - function->address);
}

static struct writer *next_clause(struct writer *note)
{
	writer_text(note, note->length ? ", " : "");
	return note;
}

/* Without a run through a branch, nothing tells how often it was not taken. */
static void write_odds(const struct code_line *line, struct writer *note)
{
	double taken = (double)line->taken;

	if (line->count || line->not_taken)
		writer_printf(note, "%s taken",
			      figure_share(taken, taken + (double)line->not_taken).text);
	else
		writer_printf(note, "taken %s time%s", figure_count(taken).text,
			      line->taken == 1 ? "" : "s");
}

static void write_note(const struct code *code, const struct code_part *part,
		       const struct code_line *line, struct writer *note)
{
	double taken = (double)line->taken, outcomes = taken + (double)line->not_taken;

	if (line->insn.kind == INSN_CALL ||
	    (insn_is_direct(line->insn.kind) && !function_holds(part->function, line->insn.target)))
		write_place(code, line->insn.target, note);
	if (line->insn.kind == INSN_CONDITIONAL && outcomes > 0 && code->kind == TRACE_BRANCHES)
		write_odds(line, next_clause(note));
	for (size_t i = 0; i < MIN(line->target_count, MAX_TARGETS_NOTED); i++) {
		const struct code_target *target = &code->targets.items[line->first_target + i];

		writer_printf(next_clause(note), "%s to ",
			      figure_share((double)target->count, taken).text);
		write_place(code, target->address, note);
	}
	if (line->target_count > MAX_TARGETS_NOTED)
		writer_printf(note, " and %zu more", line->target_count - MAX_TARGETS_NOTED);
	if (line->mispredicts)
		writer_printf(next_clause(note), "%s mispredicted",
			      figure_share((double)line->mispredicts, outcomes).text);
}

int code_add_notes(struct code *code)
{
	struct writer note = { 0 };
	int ret = 0;

	vec_foreach (part, &code->parts) {
		for (size_t i = 0; ret == 0 && i < part->line_count; i++) {
			struct code_line *line = &code->lines.items[part->first_line + i];

			note.length = 0;
			write_note(code, part, line, &note);
			line->note = writer_string(&note) ? arena_concat(&code->strings, note.data)
							  : NULL;
			ret = line->note ? 0 : -ENOMEM;
		}
	}
	writer_free(&note);
	return ret;
}
