#include "views/annotate.h"

#include "base/json.h"
#include "binary/bat.h"
#include "binary/cfg.h"
#include "binary/disasm.h"
#include "profile/resolve.h"
#include "views/terminal.h"

enum {
	DATA_LINE_BYTES = 4,
	MAX_INSTRUCTION_BYTES = 15,
	MAX_TARGETS_NOTED = 3,

	COUNT_COLUMNS = 6,
	ADDRESS_COLUMNS = 10,
	TEXT_COLUMNS = 28,
	SOURCE_COLUMN = COUNT_COLUMNS + ADDRESS_COLUMNS + 4,
	NOTE_COLUMN = COUNT_COLUMNS + ADDRESS_COLUMNS + TEXT_COLUMNS + 5,
};

static const struct annotated_part *part_at(const struct annotation *code, uint64_t address)
{
	vec_foreach (part, &code->parts)
		if (function_holds(part->function, address))
			return part;
	return NULL;
}

static struct annotated_line *line_in(const struct annotation *code,
				      const struct annotated_part *part, uint64_t address)
{
	struct annotated_line *lines = code->lines.items + part->first_line;

	return &lines[count_up_to(lines, part->line_count, address, address) - 1];
}

struct annotated_line *annotate_line_at(const struct annotation *code, uint64_t address)
{
	const struct annotated_part *part = part_at(code, address);

	return part ? line_in(code, part, address) : NULL;
}

/* Disassembly */

/* The instruction at @offset; one without a length where there is data. */
static struct insn decode(const struct annotation *code, const struct function *function,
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

	if (cfg->block_count)
		end = bitmap_next(cfg->instructions, offset + 1, end);
	return (uint8_t)(end - offset);
}

static const char *spell_bytes(struct annotation *code, const uint8_t *bytes, size_t length)
{
	char text[sizeof(", 0x00") * (MAX_INSTRUCTION_BYTES + 2)];
	char *at = stpcpy(text, ".byte");

	for (size_t i = 0; i < MIN(length, MAX_INSTRUCTION_BYTES + 1); i++)
		at += sprintf(at, "%s 0x%02x", i ? "," : "", bytes[i]);
	return arena_concat(&code->strings, text);
}

/* capstone is believed only where it agrees on the length. */
static const char *spell(struct annotation *code, const uint8_t *bytes,
			 const struct annotated_line *line)
{
	const cs_insn *insn =
		disasm_decode(code->binary->image->arch, bytes, line->insn.length, line->address);

	if (!insn || insn->size != line->insn.length)
		return spell_bytes(code, bytes, line->insn.length);
	return arena_concat(&code->strings, insn->mnemonic, *insn->op_str ? " " : "", insn->op_str);
}

/* BAT knows the blocks that BOLT was given; those that it added follow a branch. */
static void mark_moved_blocks(struct annotation *code, const struct annotated_part *part,
			      const struct bat_map *map)
{
	const struct bat_entry *entries = bat_entries(code->binary->bat, map);
	struct annotated_line *lines = code->lines.items + part->first_line;

	for (uint32_t i = 0; i < map->entry_count; i++)
		if (!entries[i].is_branch && entries[i].output_offset < part->function->size)
			annotate_line_at(code, part->function->address + entries[i].output_offset)
				->starts_block = true;
	for (size_t i = 1; i < part->line_count; i++)
		lines[i].starts_block |= lines[i - 1].insn.kind == INSN_CONDITIONAL ||
					 insn_is_barrier(lines[i - 1].insn.kind);
}

static int add_sources(struct annotation *code, const struct annotated_part *part)
{
	struct annotated_line *lines = code->lines.items + part->first_line;
	const char *last = NULL;

	if (source_lines_enter(&code->sources, function_index(code->binary, part->function)) < 0)
		return -ENOMEM;
	for (struct annotated_line *line = lines; line < lines + part->line_count; line++) {
		if (source_lines_find(&code->sources,
				      (uint32_t)(line->address - part->function->address),
				      &line->source) < 0)
			return -ENOMEM;
		last = line->starts_block ? NULL : last;
		line->starts_source = line->source.text && line->source.text != last;
		last = line->starts_source ? line->source.text : last;
	}
	return 0;
}

static int add_part(struct annotation *code, uint32_t index)
{
	static const struct cfg no_blocks;
	const struct function *function = &code->binary->functions.items[index];
	const struct bat_map *map = bat_map_of(code->binary->bat, index);
	/* Finding blocks takes a pass over the whole binary, which BAT spares. */
	const struct cfg *cfg = map ? &no_blocks : binary_cfg(code->binary, index);
	struct annotated_part part = { .function = function, .first_line = code->lines.count };

	if (!cfg)
		return -ENOMEM;
	for (uint32_t offset = 0; offset < function->size; part.line_count++) {
		const uint8_t *bytes = function->code + offset;
		struct annotated_line line = {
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
	return add_sources(code, &part);
}

/* Counts */

static int select_traces(const struct annotation *code, const struct trace_list *all,
			 struct trace_list *own)
{
	vec_foreach (trace, all)
		if ((part_at(code, trace->from) || part_at(code, trace->branch)) &&
		    vec_push(own, *trace) < 0)
			return -ENOMEM;
	return 0;
}

static int add_target(struct annotation *code, struct annotated_line *line,
		      const struct trace *trace)
{
	size_t end = code->targets.count;

	if (!line->target_count) {
		line->first_target = end;
	} else if (code->targets.items[end - 1].address == trace->from) {
		struct annotated_target *last = &code->targets.items[end - 1];

		last->count = count_add(last->count, trace->count);
		return 0;
	}
	line->target_count++;
	return vec_push(&code->targets, (struct annotated_target){ trace->from, trace->count });
}

/* Traces come in order, so those of one branch and target are neighbours. */
static int count_branch(struct annotation *code, const struct trace *trace)
{
	struct annotated_line *line = annotate_line_at(code, trace->branch);

	if (!line || !trace->count)
		return 0;
	/* Some hardware reports branches that were not taken too. */
	if (line->insn.kind == INSN_CONDITIONAL && trace->from != line->insn.target &&
	    trace->from == line->address + line->insn.length)
		line->not_taken = count_add(line->not_taken, trace->count);
	else
		line->taken = count_add(line->taken, trace->count);
	line->mispredicts = count_add(line->mispredicts, trace->mispreds);
	if (line->insn.kind != INSN_INDIRECT_CALL && line->insn.kind != INSN_INDIRECT_JUMP)
		return 0;
	return add_target(code, line, trace);
}

/* What the runs that begin and end at one line add up to. */
struct ends {
	unsigned __int128 begun, ended;
};

static void count_run(const struct annotation *code, const struct trace *trace, struct ends *ends)
{
	const struct annotated_part *part = part_at(code, trace->from);
	uint64_t to = code->kind == TRACE_SAMPLES ? trace->from : trace->to;

	if (!part || to < trace->from || part_at(code, to) != part)
		return;
	ends[line_in(code, part, trace->from) - code->lines.items].begun += trace->count;
	ends[line_in(code, part, to) - code->lines.items].ended += trace->count;
}

static int compare_commonest_first(const void *left, const void *right)
{
	const struct annotated_target *a = left, *b = right;

	return a->count != b->count ? COMPARE(b->count, a->count) : COMPARE(a->address, b->address);
}

static void sum_runs(struct annotation *code, const struct ends *ends)
{
	unsigned __int128 running = 0;

	vec_foreach (line, &code->lines) {
		running += ends->begun;
		line->count = (uint64_t)MIN(running, COUNT_MAX);
		running -= ends->ended;
		ends++;
		if (line->insn.kind == INSN_CONDITIONAL && code->kind == TRACE_BRANCHES)
			line->not_taken =
				count_add(line->not_taken, (uint64_t)MIN(running, COUNT_MAX));
		code->hottest = MAX(code->hottest, line->count);
		if (line->target_count)
			qsort(code->targets.items + line->first_target, line->target_count,
			      sizeof(struct annotated_target), compare_commonest_first);
	}
}

/* Of the resolver's work only the verdicts are used, so that a trace fits here as in an export. */
static int count_traces(struct annotation *code, const struct trace_list *traces)
{
	struct resolve_request request = {
		.binary = code->binary,
		.kind = code->kind,
		.traces = traces,
		.verdicts = calloc(traces->count + 1, 1),
	};
	struct ends *ends = calloc(code->lines.count + 1, sizeof(*ends));
	struct profile profile = { 0 };
	int ret = -ENOMEM;

	if (!request.verdicts || !ends || resolve(&request, &profile, &code->fit) < 0)
		goto out;
	for (size_t i = 0; i < traces->count; i++) {
		if (request.verdicts[i] & VERDICT_IMPOSSIBLE)
			continue;
		if (!(request.verdicts[i] & VERDICT_BAD_RUN))
			count_run(code, &traces->items[i], ends);
		if (code->kind == TRACE_BRANCHES && count_branch(code, &traces->items[i]) < 0)
			goto out;
	}
	sum_runs(code, ends);
	ret = 0;
out:
	profile_free(&profile);
	free(ends);
	free(request.verdicts);
	return ret;
}

/* Notes on branches */

static void write_place(const struct annotation *code, uint64_t address, struct writer *out)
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
static void write_odds(const struct annotated_line *line, struct writer *note)
{
	double taken = (double)line->taken;

	if (line->count || line->not_taken)
		writer_printf(note, "%s taken",
			      figure_share(taken, taken + (double)line->not_taken).text);
	else
		writer_printf(note, "taken %s time%s", figure_count(taken).text,
			      plural(line->taken));
}

static void write_note(const struct annotation *code, const struct annotated_line *line,
		       struct writer *note)
{
	double taken = (double)line->taken, outcomes = taken + (double)line->not_taken;
	const struct annotated_part *part = part_at(code, line->address);

	if (line->insn.kind == INSN_CALL ||
	    (insn_is_direct(line->insn.kind) && !function_holds(part->function, line->insn.target)))
		write_place(code, line->insn.target, note);
	if (line->insn.kind == INSN_CONDITIONAL && outcomes > 0)
		write_odds(line, next_clause(note));
	for (size_t i = 0; i < MIN(line->target_count, MAX_TARGETS_NOTED); i++) {
		const struct annotated_target *target =
			&code->targets.items[line->first_target + i];

		writer_printf(next_clause(note), "%s to ",
			      figure_share((double)target->count, taken).text);
		write_place(code, target->address, note);
	}
	if (line->target_count > MAX_TARGETS_NOTED)
		writer_printf(note, " and %zu more", line->target_count - MAX_TARGETS_NOTED);
	if (code->is_inferred &&
	    (line->target_count || (line->insn.kind == INSN_CONDITIONAL && outcomes > 0)))
		writer_text(note, " (inferred)");
	if (line->mispredicts)
		writer_printf(next_clause(note), "%s mispredicted",
			      figure_share((double)line->mispredicts, outcomes).text);
}

/* @note is scratch space. */
static int add_notes(struct annotation *code, struct writer *note)
{
	vec_foreach (line, &code->lines) {
		note->length = 0;
		write_note(code, line, note);
		if (!writer_string(note))
			return -ENOMEM;
		line->note = arena_concat(&code->strings, note->data);
		if (!line->note)
			return -ENOMEM;
	}
	return 0;
}

/* The model */

/* Gives the lines the branches that their samples suggest, and leaves their counts to the samples.
 */
static int infer_odds(struct annotation *code, struct weights *weights,
		      const struct export_source *source, const struct trace_list *samples)
{
	struct trace_list inferred = { 0 }, own = { 0 };
	int ret = -ENOMEM;

	code->kind = TRACE_BRANCHES;
	code->is_inferred = true;
	if (weights_infer_from(weights, source, samples, &inferred) == 0 &&
	    select_traces(code, &inferred, &own) == 0)
		ret = count_traces(code, &own);
	code->kind = TRACE_SAMPLES;
	code->fit = (struct fit){ 0 };
	code->hottest = 0;
	vec_free(&inferred);
	vec_free(&own);
	return ret;
}

/* Takes the function's traces of one kind, and sets *weight to theirs. */
static int select_kind(struct annotation *code, struct weights *weights,
		       const struct export_source *source, enum trace_kind kind,
		       struct trace_list *own, double *weight, bool *is_scaled)
{
	struct weighted_traces all = { 0 };
	int ret = weights_sum(weights, source, kind, SUM_FINEST, &all);

	code->kind = kind;
	if (ret == 0)
		ret = select_traces(code, &all.traces, own);
	*weight = own->count ? all.unit * (double)trace_list_total(own) : 0;
	*is_scaled = all.is_scaled;
	weighted_traces_free(&all);
	return ret;
}

/* A line has one count, so it shows the kind that stands for more of this function's time. */
static int count_source(struct annotation *code, struct weights *weights,
			const struct export_source *source)
{
	struct trace_list own[2] = { 0 };
	double weight[2];
	bool is_scaled[2];
	int ret = -ENOMEM;

	for (enum trace_kind kind = TRACE_BRANCHES; kind <= TRACE_SAMPLES; kind++)
		if (select_kind(code, weights, source, kind, &own[kind], &weight[kind],
				&is_scaled[kind]) < 0)
			goto out;
	if (weights->takes[TRACE_BRANCHES] && weight[TRACE_BRANCHES] >= weight[TRACE_SAMPLES])
		code->kind = TRACE_BRANCHES;
	else if (weights->infers && own[TRACE_SAMPLES].count &&
		 infer_odds(code, weights, source, &own[TRACE_SAMPLES]) < 0)
		goto out;
	code->is_scaled = is_scaled[code->kind];
	ret = count_traces(code, &own[code->kind]);
out:
	vec_free(&own[TRACE_BRANCHES]);
	vec_free(&own[TRACE_SAMPLES]);
	return ret;
}

int annotate_make(struct annotation *code, const struct export_request *request,
		  const struct function *function, struct diag *diag)
{
	struct writer note = { 0 };
	struct weights weights;
	int ret = view_weigh(request, &weights, diag);

	if (ret < 0)
		return ret;
	code->binary = code->sources.binary = request->sources->binary;
	code->sources.original = request->sources->original;
	routine_foreach (member, code->binary, function_index(code->binary, function))
		if (add_part(code, member) < 0)
			return diag_nomem(diag);
	if (count_source(code, &weights, request->sources) < 0 || add_notes(code, &note) < 0)
		ret = diag_nomem(diag);
	writer_free(&note);
	return ret;
}

int annotate_make_named(struct annotation *code, const struct export_request *request,
			const char *name, struct diag *diag)
{
	const struct function *function;
	int ret = function_find(request->sources->binary, name, &function, diag);

	return ret < 0 ? ret : annotate_make(code, request, function, diag);
}

void annotate_free(struct annotation *code)
{
	vec_free(&code->parts);
	vec_free(&code->lines);
	vec_free(&code->targets);
	source_lines_free(&code->sources);
	arena_free(&code->strings);
}

struct annotate_summary annotate_summarize(const struct annotation *code)
{
	struct annotate_summary summary;
	size_t bytes = 0, lines_run = 0, length;

	vec_foreach (line, &code->lines) {
		bytes += line->insn.length;
		lines_run += line->count > 0;
	}
	length = (size_t)snprintf(summary.text, sizeof(summary.text),
				  "%zu bytes; %zu of %zu instructions %s%s", bytes, lines_run,
				  code->lines.count,
				  code->kind == TRACE_SAMPLES ? "have samples" : "ran",
				  code->is_scaled ? "; " FIGURE_SCALED_NOTE : "");
	if (code->fit.misfits > 0)
		snprintf(summary.text + length, sizeof(summary.text) - length,
			 "; %s of its counts do not fit this code",
			 figure_share(fit_misfit_percent(&code->fit), 100).text);
	return summary;
}

/* Text and JSON */

static void write_line(const struct annotation *code, const struct annotated_line *line,
		       const struct options *options, struct writer *out)
{
	if (line->starts_source) {
		terminal_ink(options, INK_FAINT, out);
		writer_printf(out, "%*s; ", SOURCE_COLUMN - 2, "");
		terminal_end_line(options, SOURCE_COLUMN, line->source.text, out);
	}
	terminal_ink(options, heat_grade(line->count, code->hottest), out);
	writer_printf(out, "%*s", COUNT_COLUMNS,
		      line->count ? figure_count((double)line->count).text : ".");
	terminal_ink(options, line->count ? INK_PLAIN : INK_FAINT, out);
	writer_printf(out, "%*" PRIx64 "  %-*s%s", ADDRESS_COLUMNS, line->address,
		      *line->note ? TEXT_COLUMNS : 0, line->text, *line->note ? " # " : "");
	terminal_end_line(options, NOTE_COLUMN, line->note, out);
}

static void write_text(const struct annotation *code, const struct options *options,
		       struct writer *out)
{
	struct demangle_buffer name;

	vec_foreach (part, &code->parts) {
		writer_text(out, part == code->parts.items ? "" : "\n");
		terminal_ink(options, INK_BOLD, out);
		terminal_end_line(options, 0, function_title(part->function, DEMANGLE_FULL, &name),
				  out);
		if (part == code->parts.items)
			writer_printf(out, "%s\n", annotate_summarize(code).text);
		for (size_t i = 0; i < part->line_count; i++) {
			const struct annotated_line *line =
				&code->lines.items[part->first_line + i];

			writer_text(out, line->starts_block ? "\n" : "");
			write_line(code, line, options, out);
		}
	}
}

static json_t *describe_branch(const struct annotation *code, const struct annotated_line *line)
{
	json_t *targets = json_array();

	for (size_t i = 0; i < line->target_count; i++) {
		const struct annotated_target *target =
			&code->targets.items[line->first_target + i];

		targets = json_appended(targets, json_pack("{so so}", "address",
							   json_address(target->address), "count",
							   json_count(target->count)));
	}
	return json_pack("{so so so so}", "taken", json_count(line->taken), "not_taken",
			 json_count(line->not_taken), "mispredicts", json_count(line->mispredicts),
			 "targets", targets);
}

static json_t *describe_source(const struct annotation *code, const struct source_stack *stack)
{
	json_t *frames = json_array();

	for (size_t i = 0; i < stack->frame_count; i++) {
		const struct source_frame *frame =
			&code->sources.frames.items[stack->first_frame + i];

		frames = json_appended(frames, json_pack("{so so so}", "function",
							 json_printable(frame->function), "file",
							 json_printable(frame->file), "line",
							 json_count(frame->line)));
	}
	return frames;
}

static json_t *describe_line(const struct annotation *code, const struct annotated_line *line)
{
	bool is_branch = insn_is_branch(line->insn.kind) && code->kind == TRACE_BRANCHES;

	return json_pack("{so ss ss so sb so so}", "address", json_address(line->address), "text",
			 line->text, "note", line->note, "count", json_count(line->count),
			 "starts_block", line->starts_block, "branch",
			 is_branch ? describe_branch(code, line) : json_null(), "source",
			 describe_source(code, &line->source));
}

int annotate_write(const struct annotation *code, const struct options *options, struct writer *out,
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
