/* heatmap_output.c - a heat map as text, JSON, and the two CSV files of llvm-bolt-heatmap. */
#include "base/json.h"
#include "base/sort.h"
#include "views/heatmap_grid.h"
#include "views/terminal.h"

/* Text */

enum {
	NARROW_COLUMNS = 64,
	WIDE_COLUMNS = 128,
	MARGIN_COLUMNS = 28, /* the address, and the name of a section */
	MAX_TEXT_ROWS = 32,
	MAX_COMPARED_ROWS = 16,
};

static void write_cell(const struct options *options, unsigned level, unsigned *last_level,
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
		      const struct options *options, struct writer *out)
{
	const struct heatmap_bucket *cell = grid->cells.items + row->first_cell;
	const struct heatmap_bucket *end = cell + row->cell_count;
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

static void write_legend(const struct grid *grid, const struct options *options, struct writer *out)
{
	writer_printf(out, "\n%s a cell; %s up to",
		      figure_bytes((double)grid->cells.bucket_bytes).text,
		      grid->is_relative ? "shares" : "counts");
	for (unsigned level = 1; level <= HEAT_LEVELS; level++) {
		writer_text(out, "  ");
		write_cell(options, level, &(unsigned){ INK_PLAIN }, out);
		terminal_ink(options, INK_PLAIN, out);
		writer_printf(out, "%s%s", options->color ? " " : ":",
			      grid_ceiling(grid, level).text);
	}
	writer_text(out, "\n\n");
}

static void write_sections(const struct heatmap *map, const struct options *options,
			   struct writer *out)
{
	if (!map->binary)
		return;
	terminal_ink(options, INK_BOLD, out);
	terminal_end_line(options, 0, "HOTNESS    USED       SIZE  SECTION", out);
	vec_foreach (section, &map->sections) {
		writer_printf(out, "%7s%8s%11s  ", figure_share(section->count, map->total).text,
			      figure_share(section->buckets_run, section->buckets_spanned).text,
			      figure_bytes((double)(section->end - section->begin)).text);
		terminal_end_line(options, MARGIN_COLUMNS, section->name, out);
	}
	if (map->unmapped > 0)
		writer_printf(out, "%7s%21s[unmapped]\n",
			      figure_share(map->unmapped, map->total).text, "");
	writer_text(out, "\n");
}

static void write_working_sets(const struct heatmap *map, const struct options *options,
			       struct writer *out)
{
	terminal_ink(options, INK_BOLD, out);
	writer_text(out, "WORKING SET");
	for (size_t i = 0; i < HEATMAP_SHARES; i++)
		writer_printf(out, "%8g%%", heatmap_shares[i]);
	terminal_end_line(options, 0, "", out);
	vec_foreach (set, &map->sets) {
		writer_printf(out, "%-11s", set->name);
		for (size_t i = 0; i < HEATMAP_SHARES; i++)
			writer_printf(out, "%9" PRIu64, set->units[i]);
		writer_text(out, "\n");
	}
}

static unsigned columns_of(const struct options *options)
{
	return options->width >= WIDE_COLUMNS + MARGIN_COLUMNS ? WIDE_COLUMNS : NARROW_COLUMNS;
}

static int write_text(const struct heatmap *map, const struct options *options, struct writer *out)
{
	struct grid grid = { 0 };
	int ret = grid_make(&grid, map, 1, columns_of(options), MAX_TEXT_ROWS);

	if (ret < 0)
		goto out;
	vec_foreach (row, &grid.rows)
		write_row(&grid, row, options, out);
	write_legend(&grid, options, out);
	write_sections(map, options, out);
	write_working_sets(map, options, out);
	if (map->is_scaled)
		writer_printf(out, "\nNote: %s.\n", FIGURE_SCALED_NOTE);
out:
	grid_free(&grid);
	return ret;
}

int heatmap_write_text_pair(const struct heatmap maps[2], const char *const titles[2],
			    const struct options *options, struct writer *out)
{
	struct grid grids[2] = { 0 };
	int ret = grid_make(grids, maps, 2, columns_of(options), MAX_COMPARED_ROWS);

	if (ret < 0)
		goto out;
	for (size_t i = 0; i < 2; i++) {
		writer_text(out, i ? "\n" : "");
		terminal_ink(options, INK_BOLD, out);
		terminal_end_line(options, 0, titles[i], out);
		vec_foreach (row, &grids[i].rows)
			write_row(&grids[i], row, options, out);
	}
	write_legend(grids, options, out);
out:
	grid_free(&grids[0]);
	grid_free(&grids[1]);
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

static int write_distribution(const struct heatmap *map, struct writer *out)
{
	struct sort_pair *counts = heatmap_sort_counts(&map->buckets);
	double kilobytes = (double)map->buckets.bucket_bytes / 1024, unit = 100 / map->total;
	double reached = 0;

	if (!counts)
		return -ENOMEM;
	writer_text(out, "Bucket counts, Size (KB), CDF (%)\n");
	for (size_t rank = 1; rank <= map->buckets.count; rank++) {
		reached += (double)counts[map->buckets.count - rank].key;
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

static void write_section_hotness(const struct heatmap *map, struct writer *out)
{
	double mapped = map->total - map->unmapped;

	writer_text(out, "Section Name, Begin Address, End Address, Percentage Hotness, "
			 "Utilization Pct, Partition Score\n");
	vec_foreach (section, &map->sections) {
		float hotness = (float)(section->count / map->total);
		float used = (float)(section->buckets_run / section->buckets_spanned);
		float score = mapped > 0 ? (float)(section->count / mapped) * used : 0;

		write_field(section->name, out);
		writer_printf(out, ", 0x%" PRIx64 ", 0x%" PRIx64 ", %.4f, %.4f, %.4f\n",
			      section->begin, section->end, 100.0 * hotness, 100.0 * used, score);
	}
	if (map->unmapped > 0)
		writer_printf(out, "[unmapped], 0x0, 0x0, %.4f, 0, 0\n",
			      100 * map->unmapped / map->total);
}

/* JSON */

static json_t *describe_sections(const struct heatmap *map)
{
	json_t *array = json_array();

	vec_foreach (section, &map->sections)
		array = json_appended(
			array,
			json_pack("{so so so sf sf}", "name", json_printable(section->name),
				  "begin", json_address(section->begin), "end",
				  json_address(section->end), "hotness_percent",
				  percent_of(section->count, map->total), "used_percent",
				  percent_of(section->buckets_run, section->buckets_spanned)));
	return array;
}

static json_t *describe_working_sets(const struct heatmap *map)
{
	json_t *array = json_array();

	vec_foreach (set, &map->sets)
		for (size_t i = 0; i < HEATMAP_SHARES; i++)
			array = json_appended(array, json_pack("{so sf so}", "unit_bytes",
							       json_count(set->unit_bytes),
							       "percent", heatmap_shares[i],
							       "units", json_count(set->units[i])));
	return array;
}

static json_t *describe(const struct heatmap *map)
{
	return json_pack("{ss so so sf so so}", "counts", heatmap_unit(map), "block_size",
			 json_count(map->buckets.bucket_bytes), "buckets",
			 json_count(map->buckets.count), "unmapped_percent",
			 percent_of(map->unmapped, map->total), "sections", describe_sections(map),
			 "working_set", describe_working_sets(map));
}

int heatmap_write(const struct heatmap *map, const struct options *options, struct writer *out,
		  struct diag *diag)
{
	switch (options->format) {
	case VIEW_JSON:
		return json_write(describe(map), out, diag);
	case VIEW_SVG:
		return heatmap_write_svg(map, true, out) < 0 ? diag_nomem(diag) : 0;
	case VIEW_CSV:
		return write_distribution(map, out) < 0 ? diag_nomem(diag) : 0;
	case VIEW_SECTIONS_CSV:
		if (!map->binary)
			return diag_fail(
				diag, -ENOPKG,
				"sections need the binary and its symbols; 'lbrctl add' it");
		write_section_hotness(map, out);
		return 0;
	default:
		return write_text(map, options, out) < 0 ? diag_nomem(diag) : 0;
	}
}
