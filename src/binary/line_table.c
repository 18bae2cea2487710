#include "binary/line_table.h"

#include <dwarf.h>

#include "base/cursor.h"

struct program {
	struct line_table *table;
	const struct debug_sections *sections;
	const struct image *image;
	struct cursor code;
	unsigned version, offset_bytes;
	uint8_t instruction_bytes, line_range, opcode_base;
	int8_t line_base;
	const uint8_t *operand_counts; /* of the standard opcodes, from 1 */

	struct line_row row;		 /* the state machine's registers */
	size_t sequence_start;		 /* the first row of the open sequence */
	VEC(struct sort_pair) sequences; /* of each closed one: its address and its first row */
};

static const char *string_in(const struct program *program, enum debug_section which,
			     uint64_t offset)
{
	const struct debug_bytes *strings = &program->sections->of[which];

	return offset < strings->size ? (const char *)strings->bytes + offset : "";
}

/* Steps over a field of a version 5 entry, and returns it if it is a string; else "". */
static const char *read_field(const struct program *program, struct cursor *header, uint64_t form)
{
	static const uint8_t fixed_bytes[] = {
		[DW_FORM_data1] = 1, [DW_FORM_data2] = 2,   [DW_FORM_data4] = 4,
		[DW_FORM_data8] = 8, [DW_FORM_data16] = 16, [DW_FORM_strx1] = 1,
		[DW_FORM_strx2] = 2, [DW_FORM_strx3] = 3,   [DW_FORM_strx4] = 4,
	};

	if (form == DW_FORM_string)
		return cursor_string(header);
	if (form == DW_FORM_strp || form == DW_FORM_line_strp)
		return string_in(program, form == DW_FORM_strp ? DEBUG_STR : DEBUG_LINE_STR,
				 cursor_uint(header, program->offset_bytes));
	if (form == DW_FORM_udata || form == DW_FORM_strx)
		cursor_uleb(header);
	else if (form == DW_FORM_block)
		cursor_take(header, cursor_uleb(header));
	else if (form < ARRAY_SIZE(fixed_bytes) && fixed_bytes[form])
		cursor_take(header, fixed_bytes[form]);
	else
		cursor_fail(header);
	return "";
}

/* Reads version 5's list of folders, or of files. */
static int read_entries(struct program *program, struct cursor *header, bool are_files)
{
	uint64_t field_count = cursor_uint(header, 1);
	struct cursor layout = *header;

	for (uint64_t i = 0; i < 2 * field_count; i++)
		cursor_uleb(header);
	for (uint64_t left = cursor_uleb(header); left && field_count && !header->failed; left--) {
		struct cursor fields = layout;
		const char *name = "";

		for (uint64_t i = 0; i < field_count; i++) {
			uint64_t content = cursor_uleb(&fields);
			const char *text = read_field(program, header, cursor_uleb(&fields));

			name = content == DW_LNCT_path ? text : name;
		}
		if (are_files && vec_push(&program->table->files, name) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int read_files(struct program *program, struct cursor *header)
{
	if (program->version >= 5) {
		read_entries(program, header, false);
		return read_entries(program, header, true);
	}
	while (*cursor_string(header))
		continue; /* a folder */
	/* These versions count files from 1. */
	if (vec_push(&program->table->files, "") < 0)
		return -ENOMEM;
	for (const char *name = cursor_string(header); *name; name = cursor_string(header)) {
		if (vec_push(&program->table->files, name) < 0)
			return -ENOMEM;
		for (int i = 0; i < 3; i++)
			cursor_uleb(header); /* its folder, time and size */
	}
	return 0;
}

/* Takes the next @length bytes of @outer, as a cursor of their own. */
static struct cursor take_part(struct cursor *outer, uint64_t length)
{
	const uint8_t *bytes = cursor_take(outer, length);

	return outer->failed ? *outer : cursor_over(bytes, length);
}

static int read_header(struct program *program, uint64_t offset)
{
	const struct debug_bytes *bytes = &program->sections->of[DEBUG_LINE];
	struct cursor section = cursor_over(bytes->bytes, bytes->size), header;
	struct cursor *code = &program->code;
	uint64_t length;

	cursor_take(&section, offset);
	length = cursor_uint(&section, 4);
	program->offset_bytes = length == DWARF3_LENGTH_64_BIT ? 8 : 4;
	*code = take_part(&section, program->offset_bytes == 8 ? cursor_uint(&section, 8) : length);
	program->version = (unsigned)cursor_uint(code, 2);
	cursor_take(code, program->version >= 5 ? 2 : 0); /* the sizes of address and selector */
	header = take_part(code, cursor_uint(code, program->offset_bytes));
	program->instruction_bytes = (uint8_t)cursor_uint(&header, 1);
	cursor_take(&header, program->version >= 4 ? 2 : 1); /* VLIW operations, and is_stmt */
	program->line_base = (int8_t)cursor_uint(&header, 1);
	program->line_range = (uint8_t)cursor_uint(&header, 1);
	program->opcode_base = (uint8_t)cursor_uint(&header, 1);
	program->operand_counts = cursor_take(&header, program->opcode_base - (uint64_t)1);
	if (header.failed || !program->line_range || program->version < 2 || program->version > 5)
		return -ENOEXEC;
	return read_files(program, &header);
}

/* Of the rows at one address, the last one holds. */
static int add_row(struct program *program)
{
	struct line_table *table = program->table;
	struct line_row row = program->row;

	program->row.discriminator = 0;
	while (table->rows.count > program->sequence_start &&
	       table->rows.items[table->rows.count - 1].address >= row.address)
		table->rows.count--;
	return vec_push(&table->rows, row);
}

static int end_sequence(struct program *program)
{
	struct line_table *table = program->table;
	struct sort_pair sequence = { .value = program->sequence_start };

	program->row.line = program->row.discriminator = 0;
	if (add_row(program) < 0)
		return -ENOMEM;
	program->row = (struct line_row){ .line = 1, .file = 1 };
	sequence.key = table->rows.items[sequence.value].address;
	if (table->rows.count - sequence.value < 2 ||
	    !is_linked_code(program->image, sequence.key)) {
		table->rows.count = sequence.value;
		return 0;
	}
	program->sequence_start = table->rows.count;
	return vec_push(&program->sequences, sequence);
}

static int run_extended(struct program *program)
{
	struct cursor operands = take_part(&program->code, cursor_uleb(&program->code));
	uint64_t opcode = cursor_uint(&operands, 1);

	if (opcode == DW_LNE_set_address)
		program->row.address = cursor_uint(&operands, MIN(cursor_left(&operands), 8));
	else if (opcode == DW_LNE_set_discriminator)
		program->row.discriminator = (uint32_t)cursor_uleb(&operands);
	return opcode == DW_LNE_end_sequence ? end_sequence(program) : 0;
}

static int run_opcode(struct program *program, uint8_t opcode)
{
	unsigned special = (unsigned)opcode - program->opcode_base;
	uint64_t step = program->instruction_bytes;
	struct line_row *row = &program->row;
	struct cursor *code = &program->code;

	if (opcode >= program->opcode_base) {
		row->address += step * (special / program->line_range);
		row->line += (uint32_t)program->line_base + special % program->line_range;
		return add_row(program);
	}
	switch (opcode) {
	case 0:
		return run_extended(program);
	case DW_LNS_copy:
		return add_row(program);
	case DW_LNS_advance_pc:
		row->address += step * cursor_uleb(code);
		break;
	case DW_LNS_advance_line:
		row->line += (uint32_t)cursor_sleb(code);
		break;
	case DW_LNS_set_file:
		row->file = (uint32_t)cursor_uleb(code);
		break;
	case DW_LNS_const_add_pc:
		row->address += step * ((255U - program->opcode_base) / program->line_range);
		break;
	case DW_LNS_fixed_advance_pc:
		row->address += cursor_uint(code, 2);
		break;
	default:
		for (unsigned i = 0; i < program->operand_counts[opcode - 1]; i++)
			cursor_uleb(code);
	}
	return 0;
}

/* Puts the sequences in order of address. Of two that overlap, the first is kept. */
static int order_sequences(struct program *program)
{
	struct line_table *table = program->table;
	size_t count = program->sequences.count, kept = 0;
	struct line_row *rows = malloc((program->sequence_start + 1) * sizeof(*rows));
	struct sort_pair *sequences = program->sequences.items;

	/* A value becomes the first row, and above it the row after the last. */
	for (size_t i = 0; i < count; i++)
		sequences[i].value |=
			(i + 1 < count ? sequences[i + 1].value : program->sequence_start) << 32;
	if (!rows || sort_pairs(sequences, count) < 0) {
		free(rows);
		return -ENOMEM;
	}
	for (size_t i = 0; i < count; i++) {
		size_t first = (uint32_t)sequences[i].value, end = sequences[i].value >> 32;

		if (kept && rows[kept - 1].address > sequences[i].key)
			continue;
		memcpy(rows + kept, table->rows.items + first, (end - first) * sizeof(*rows));
		kept += end - first;
	}
	free(table->rows.items);
	table->rows.items = rows;
	table->rows.count = table->rows.capacity = kept;
	return 0;
}

int line_table_read(struct line_table *table, const struct debug_sections *sections,
		    uint64_t offset, const struct image *image)
{
	struct program program = { table, sections, image, .row = { .line = 1, .file = 1 } };
	int ret = read_header(&program, offset);

	while (ret == 0 && cursor_left(&program.code))
		ret = run_opcode(&program, (uint8_t)cursor_uint(&program.code, 1));
	if (ret < 0)
		goto out;
	if (program.code.failed || table->rows.count > UINT32_MAX)
		ret = -ENOEXEC;
	else
		ret = order_sequences(&program);
out:
	vec_free(&program.sequences);
	return ret;
}

void line_table_free(struct line_table *table)
{
	vec_free(&table->rows);
	vec_free(&table->files);
}
