#include "views/source_lines.h"

#include "base/demangle.h"
#include "binary/bat.h"

int source_lines_enter(struct source_lines *lines, uint32_t index)
{
	const struct binary *described = lines->binary->bat ? lines->original : lines->binary;
	struct diag ignored;
	int ret;

	lines->unit = NULL;
	lines->last_stack = (struct source_stack){ 0 };
	lines->function = index;
	if (!described)
		return 0;
	if (lines->binary->bat && bat_find_original(lines->binary, index, described, &index) < 0)
		return -ENOMEM;
	if (index == FUNCTION_NONE)
		return 0;
	lines->original_function = &described->functions.items[index];
	ret = debug_info_units(described, &lines->original_function->address, 1, &lines->unit,
			       &ignored);
	if (ret < 0)
		lines->unit = NULL;
	return ret == -ENOMEM ? ret : 0;
}

/* Adds the frames from the function's own down to that of @scope, which is at @file and @line. */
static int add_frames(struct source_lines *lines, uint32_t index, uint32_t file, uint32_t line)
{
	const struct scope *scope = &lines->unit->scopes.all.items[index];
	struct source_frame frame = { .file = basename(line_table_file(&lines->unit->lines, file)),
				      .line = line };

	if (scope->parent != SCOPE_NONE &&
	    add_frames(lines, scope->parent, scope->call_file, scope->call_line) < 0)
		return -ENOMEM;
	frame.function = scope->name;
	return vec_push(&lines->frames, frame);
}

static int describe(struct source_lines *lines, struct source_stack *stack, struct writer *text)
{
	struct demangle_buffer name;

	for (size_t i = 0; i < stack->frame_count; i++) {
		struct source_frame *frame = &lines->frames.items[stack->first_frame + i];

		frame->function = arena_concat(
			&lines->strings, demangle(frame->function, DEMANGLE_NAME_ONLY, &name));
		if (!frame->function)
			return -ENOMEM;
		if (i)
			writer_printf(text, " > %s ", frame->function);
		writer_printf(text, "%s:%" PRIu32, frame->file, frame->line);
	}
	stack->text = writer_string(text) ? arena_concat(&lines->strings, text->data) : NULL;
	return stack->text ? 0 : -ENOMEM;
}

static int make_stack(struct source_lines *lines, struct source_position position)
{
	struct source_stack stack = { .first_frame = lines->frames.count };
	struct writer text = { 0 };
	int ret = add_frames(lines, position.scope, position.file, position.line);

	if (ret < 0)
		return ret;
	stack.frame_count = lines->frames.count - stack.first_frame;
	ret = describe(lines, &stack, &text);
	writer_free(&text);
	lines->last_position = position;
	lines->last_stack = stack;
	return ret;
}

int source_lines_find(struct source_lines *lines, uint32_t offset, struct source_stack *out)
{
	const struct bat_map *map = bat_map_of(lines->binary->bat, lines->function);
	struct source_position position;
	struct unit_cursor cursor;

	*out = (struct source_stack){ 0 };
	if (map)
		offset = bat_translate(lines->binary->bat, map, offset, false);
	if (!lines->unit || offset >= lines->original_function->size)
		return 0;
	cursor = unit_cursor_at(lines->unit, lines->original_function->address + offset);
	position = unit_cursor_move(&cursor, lines->original_function->address + offset);
	position.discriminator = 0;
	if (position.scope == SCOPE_NONE || !position.line)
		return 0;
	if ((!lines->last_stack.text ||
	     memcmp(&position, &lines->last_position, sizeof(position)) != 0) &&
	    make_stack(lines, position) < 0)
		return -ENOMEM;
	*out = lines->last_stack;
	return 0;
}

void source_lines_free(struct source_lines *lines)
{
	vec_free(&lines->frames);
	arena_free(&lines->strings);
}
