/* heatmap.c - a heat map as text, as JSON, and as the two CSV files of llvm-bolt-heatmap. */
#include "views/heatmap.h"

#include <inttypes.h>
#include <math.h>

#include "base/json.h"
#include "base/sort.h"
#include "views/grid.h"
#include "views/terminal.h"

enum {
	NARROW_COLUMNS = 64,
	WIDE_COLUMNS = 128,
	MARGIN_COLUMNS = 28, /* the address, and the name of a section */
	MAX_ROWS = 32,
};

/* Text */

static void write_cell(const struct view_options *options, unsigned level, unsigned *last_level,
		       struct writer *out)
{
	if (level != *last_level)
		terminal_ink(options, level, out);
	*last_level = level;
	if (options->color)
		writer_text(out, level ? "\u25a0" : "\u00b7");
	else
		writer_bytes(out, &".123456"[level], 1);
}

static void write_row(const struct grid *grid, const struct grid_row *row,
		      const struct view_options *options, struct writer *out)
{
	const struct heat_bucket *cell = grid->cells.items + row->first_cell;
	const struct heat_bucket *end = cell + row->cell_count;
	unsigned last_level = INK_PLAIN;

	if (row->skipped_bytes)
		writer_printf(out, "%10s  (%s where nothing ran)\n", "",
			      figure_bytes((double)row->skipped_bytes).text);
	writer_printf(out, "0x%08" PRIx64 "  ", row->address);
	for (unsigned column = 0; column < grid->columns; column++) {
		bool has_run = cell < end && grid_column(grid, cell) == column;

		write_cell(options, has_run ? grid_level(grid, cell++) : 0, &last_level, out);
	}
	terminal_ink(options, INK_PLAIN, out);
	writer_text(out, row->section ? " " : "");
	terminal_end_line(options, grid->columns, row->section ? row->section : "", out);
}

static void write_legend(const struct grid *grid, const struct view_options *options,
			 struct writer *out)
{
	writer_printf(out, "\n%s a cell; counts up to",
		      figure_bytes((double)grid->cells.bucket_bytes).text);
	for (unsigned level = 1; level <= HEAT_LEVELS; level++) {
		writer_text(out, "  ");
		write_cell(options, level, &(unsigned){ INK_PLAIN }, out);
		terminal_ink(options, INK_PLAIN, out);
		writer_printf(out, "%s%s", options->color ? " " : ":",
			      figure_count((double)grid->ceilings[level - 1]).text);
	}
	writer_text(out, "\n\n");
}

static void write_sections(const struct heat *heat, const struct view_options *options,
			   struct writer *out)
{
	if (!heat->binary)
		return;
	terminal_ink(options, INK_BOLD, out);
	terminal_end_line(options, 0, "HOTNESS    USED       SIZE  SECTION", out);
	vec_foreach (section, &heat->sections) {
		writer_printf(
			out, "%7s%8s%11s  ", figure_share(section->count, heat->total).text,
			figure_share((double)section->buckets_run, (double)section->buckets_spanned)
				.text,
			figure_bytes((double)(section->end - section->begin)).text);
		terminal_end_line(options, MARGIN_COLUMNS, section->name, out);
	}
	if (heat->unmapped > 0)
		writer_printf(out, "%7s%21s[unmapped]\n",
			      figure_share(heat->unmapped, heat->total).text, "");
	writer_text(out, "\n");
}

static void write_working_sets(const struct heat *heat, const struct view_options *options,
			       struct writer *out)
{
	terminal_ink(options, INK_BOLD, out);
	writer_text(out, "WORKING SET");
	for (size_t i = 0; i < HEAT_SHARES; i++)
		writer_printf(out, "%8g%%", heat_shares[i]);
	terminal_end_line(options, 0, "", out);
	for (const struct working_set *set = heat->sets; set < heat->sets + heat->set_count;
	     set++) {
		writer_printf(out, "%-11s", set->name);
		for (size_t i = 0; i < HEAT_SHARES; i++)
			writer_printf(out, "%9" PRIu64, set->units[i]);
		writer_text(out, "\n");
	}
}

static int write_text(const struct heat *heat, const struct view_options *options,
		      struct writer *out)
{
	bool is_wide = options->width >= WIDE_COLUMNS + MARGIN_COLUMNS;
	struct grid grid = { 0 };
	int ret = grid_make(&grid, heat, is_wide ? WIDE_COLUMNS : NARROW_COLUMNS, MAX_ROWS);

	if (ret == 0) {
		vec_foreach (row, &grid.rows)
			write_row(&grid, row, options, out);
		write_legend(&grid, options, out);
		write_sections(heat, options, out);
		write_working_sets(heat, options, out);
	}
	grid_free(&grid);
	return ret;
}

/* CSV. The order and the precision of the arithmetic are BOLT's, so that the digits are too. */

/* ", %.4f", which is left to printf(), ten times slower, only where rounding is a close call. */
static void write_decimal(double value, struct writer *out)
{
	double scaled = value * 1e4, rounded = rint(scaled);
	char *at = writer_reserve(out, (size_t)2 * PUT_NUMBER_MAX);

	if (!at || scaled > 1e12 || fabs(scaled - rounded) > 0.499) {
		writer_printf(out, ", %.4f", value);
		return;
	}
	at = put_decimal(stpcpy(at, ", "), (uint64_t)rounded / 10000);
	/* The leading 1 keeps the zeros, and gives way to the point. */
	writer_commit(out, put_decimal(at, (uint64_t)rounded % 10000 + 10000));
	*at = '.';
}

static int write_distribution(const struct heat *heat, struct writer *out)
{
	struct sort_pair *counts = heat_sort_counts(&heat->buckets);
	double kilobytes = (double)heat->buckets.bucket_bytes / 1024, unit = 100 / heat->total;
	double reached = 0;

	if (!counts)
		return -ENOMEM;
	writer_text(out, "Bucket counts, Size (KB), CDF (%)\n");
	for (size_t rank = 1; rank <= heat->buckets.count; rank++) {
		reached += (double)counts[heat->buckets.count - rank].key;
		writer_printf(out, "%zu", rank);
		write_decimal(kilobytes * (double)rank, out);
		write_decimal(unit * reached, out);
		writer_text(out, "\n");
	}
	free(counts);
	return 0;
}

/* A name must neither end its field nor begin a spreadsheet's formula. */
static void write_field(const char *name, struct writer *out)
{
	for (const char *at = name; *at; at++) {
		bool is_safe =
			*at >= ' ' && *at <= '~' && !strchr(at == name ? ",\"=+-@" : ",\"", *at);

		writer_bytes(out, is_safe ? at : "?", 1);
	}
}

static void write_section_hotness(const struct heat *heat, struct writer *out)
{
	double mapped = heat->total - heat->unmapped;

	writer_text(out, "Section Name, Begin Address, End Address, Percentage Hotness, "
			 "Utilization Pct, Partition Score\n");
	vec_foreach (section, &heat->sections) {
		float hotness = (float)(section->count / heat->total);
		float used =
			(float)((double)section->buckets_run / (double)section->buckets_spanned);
		float score = mapped > 0 ? (float)(section->count / mapped) * used : 0;

		write_field(section->name, out);
		writer_printf(out, ", 0x%" PRIx64 ", 0x%" PRIx64 ", %.4f, %.4f, %.4f\n",
			      section->begin, section->end, 100.0 * hotness, 100.0 * used, score);
	}
	if (heat->unmapped > 0)
		writer_printf(out, "[unmapped], 0x0, 0x0, %.4f, 0, 0\n",
			      100 * heat->unmapped / heat->total);
}

/* JSON */

static json_t *describe_sections(const struct heat *heat)
{
	json_t *array = json_array();

	vec_foreach (section, &heat->sections)
		array = json_appended(
			array, json_pack("{so so so sf sf}", "name", json_printable(section->name),
					 "begin", json_address(section->begin), "end",
					 json_address(section->end), "hotness_percent",
					 percent_of(section->count, heat->total), "used_percent",
					 percent_of((double)section->buckets_run,
						    (double)section->buckets_spanned)));
	return array;
}

static json_t *describe_working_sets(const struct heat *heat)
{
	json_t *array = json_array();

	for (const struct working_set *set = heat->sets; set < heat->sets + heat->set_count; set++)
		for (size_t i = 0; i < HEAT_SHARES; i++)
			array = json_appended(array, json_pack("{so sf so}", "unit_bytes",
							       json_count(set->unit_bytes),
							       "percent", heat_shares[i], "units",
							       json_count(set->units[i])));
	return array;
}

static json_t *describe(const struct heat *heat)
{
	return json_pack("{so so sf so so}", "block_size", json_count(heat->buckets.bucket_bytes),
			 "buckets", json_count(heat->buckets.count), "unmapped_percent",
			 percent_of(heat->unmapped, heat->total), "sections",
			 describe_sections(heat), "working_set", describe_working_sets(heat));
}

int heatmap_write(const struct heat *heat, const struct view_options *options, struct writer *out,
		  struct diag *diag)
{
	switch (options->format) {
	case VIEW_JSON:
		return json_write(describe(heat), out, diag);
	case VIEW_SVG:
		return heatmap_write_svg(heat, out) < 0 ? diag_nomem(diag) : 0;
	case VIEW_CSV:
		return write_distribution(heat, out) < 0 ? diag_nomem(diag) : 0;
	case VIEW_SECTIONS_CSV:
		if (!heat->binary)
			return diag_fail(
				diag, -ENOPKG,
				"sections need the binary and its symbols; 'lbrctl add' it");
		write_section_hotness(heat, out);
		return 0;
	default:
		return write_text(heat, options, out) < 0 ? diag_nomem(diag) : 0;
	}
}
