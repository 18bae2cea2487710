/* heatmap_output.c - a heat map as text, SVG, JSON, and the two CSV files of llvm-bolt-heatmap.
 *
 * A map can have millions of buckets, so the two pictures sum them into cells, which are as small
 * as a limited number of rows allows. Long stretches where nothing ran are left out.
 */
#include "views/heatmap.h"

#include "base/json.h"
#include "base/sort.h"
#include "binary/names.h"
#include "views/markup.h"
#include "views/terminal.h"

/* The grid of cells that both pictures show */

/* A shorter gap is drawn, so that the picture keeps its proportions. */
#define MAX_EMPTY_ROWS 3
/* Rows stay far below what an address can hold. */
#define MAX_CELL_BYTES ((uint64_t)1 << 48)

struct grid_row {
	uint64_t address;
	size_t first_cell, cell_count; /* those that ran */
	uint64_t skipped_bytes;	       /* before it, where nothing ran and no row is drawn */
	const char *section;	       /* its name in the first row that shows it; else NULL */
};

struct grid {
	struct heatmap_buckets cells;
	VEC(struct grid_row) rows;
	unsigned columns;
	uint64_t ceilings[HEAT_LEVELS]; /* the highest count of each level from 1, as in BOLT */
};

static int add_rows(struct grid *grid)
{
	const struct heatmap_buckets *cells = &grid->cells;
	uint64_t row_bytes = cells->bucket_bytes * grid->columns;
	uint64_t next = cells->items->address & -row_bytes;

	grid->rows.count = 0;
	for (size_t i = 0; i < cells->count; next += row_bytes) {
		uint64_t gap = (cells->items[i].address & -row_bytes) - next;
		struct grid_row row = { .first_cell = i };

		row.skipped_bytes = gap > MAX_EMPTY_ROWS * row_bytes ? gap : 0;
		next += row.skipped_bytes;
		row.address = next;
		for (; i < cells->count && cells->items[i].address - next < row_bytes; i++)
			row.cell_count++;
		if (vec_push(&grid->rows, row) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Lays the grid out anew, in cells of @cell_bytes that sum the buckets of @fine. */
static int lay_out(struct grid *grid, const struct heatmap_buckets *fine, uint64_t cell_bytes)
{
	struct heatmap_buckets cells = { 0 };
	int ret = heatmap_coarsen(fine, cell_bytes, &cells);

	vec_free(&grid->cells);
	grid->cells = cells;
	return ret < 0 ? ret : add_rows(grid);
}

static void name_sections(struct grid *grid, const struct image *image)
{
	const struct section *shown = NULL;

	vec_foreach (row, &grid->rows) {
		const struct heatmap_bucket *cells = grid->cells.items + row->first_cell;
		const struct section *section;

		if (!row->cell_count)
			continue;
		section = image_section_at(image, cells[row->cell_count - 1].hottest);
		if (!section || section == shown)
			continue;
		row->section = section->name;
		shown = section;
	}
}

static void set_ceilings(struct grid *grid)
{
	uint64_t most = 0;

	vec_foreach (cell, &grid->cells)
		most = MAX(most, cell->count);
	for (unsigned level = 1; level <= HEAT_LEVELS; level++)
		grid->ceilings[level - 1] =
			MAX(level, (uint64_t)pow((double)most, (double)level / HEAT_LEVELS));
}

/* Unless the user chose their size, cells double until there are at most @max_rows. */
static int fit_rows(struct grid *grid, const struct heatmap *map, size_t max_rows)
{
	uint64_t bytes = map->buckets.bucket_bytes;
	int ret;

	if (map->is_size_chosen)
		return lay_out(grid, &map->buckets, bytes);
	/* No smaller cells could hold what ran, even without a gap. */
	for (size_t cells = map->buckets.count; cells > grid->columns * max_rows; cells /= 2)
		bytes *= 2;
	ret = lay_out(grid, &map->buckets, bytes);
	while (ret == 0 && grid->rows.count > max_rows && grid->cells.bucket_bytes < MAX_CELL_BYTES)
		ret = lay_out(grid, &grid->cells, 2 * grid->cells.bucket_bytes);
	return ret;
}

static void grid_free(struct grid *grid)
{
	vec_free(&grid->cells);
	vec_free(&grid->rows);
}

/* @columns is a power of two. Returns 0, or -ENOMEM and leaves nothing to free. */
static int grid_make(struct grid *grid, const struct heatmap *map, unsigned columns,
		     size_t max_rows)
{
	*grid = (struct grid){ .columns = columns };
	if (fit_rows(grid, map, max_rows) < 0) {
		grid_free(grid);
		return -ENOMEM;
	}
	if (map->binary)
		name_sections(grid, map->binary->image);
	set_ceilings(grid);
	return 0;
}

/* From 1 to HEAT_LEVELS. */
static unsigned grid_level(const struct grid *grid, const struct heatmap_bucket *cell)
{
	unsigned level = 1;

	while (level < HEAT_LEVELS && cell->count > grid->ceilings[level - 1])
		level++;
	return level;
}

static unsigned grid_column(const struct grid *grid, const struct heatmap_bucket *cell)
{
	return (unsigned)(cell->address / grid->cells.bucket_bytes % grid->columns);
}

/* Text */

enum {
	NARROW_COLUMNS = 64,
	WIDE_COLUMNS = 128,
	MARGIN_COLUMNS = 28, /* the address, and the name of a section */
	MAX_TEXT_ROWS = 32,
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

static int write_text(const struct heatmap *map, const struct options *options, struct writer *out)
{
	bool is_wide = options->width >= WIDE_COLUMNS + MARGIN_COLUMNS;
	struct grid grid;

	if (grid_make(&grid, map, is_wide ? WIDE_COLUMNS : NARROW_COLUMNS, MAX_TEXT_ROWS) < 0)
		return -ENOMEM;
	vec_foreach (row, &grid.rows)
		write_row(&grid, row, options, out);
	write_legend(&grid, options, out);
	write_sections(map, options, out);
	write_working_sets(map, options, out);
	grid_free(&grid);
	return 0;
}

/* SVG. Lengths are in pixels. The colours are attributes that suit a light ground, and a page's
 * style sheet overrides them by class. */

enum {
	SVG_COLUMNS = 128,
	MAX_SVG_ROWS = 48,
	PITCH = 7,
	CELL = PITCH - 1,
	LEFT = 76,
	RIGHT = 84,
	TOP = 8,
	WIDTH = LEFT + SVG_COLUMNS * PITCH + RIGHT,
	GAP_HEIGHT = 3 * PITCH,
	LABEL_HEIGHT = 4 * PITCH,
	LEGEND_HEIGHT = 34,
	LEGEND_PITCH = 72,
	/* Beyond this many cells, their tips would make the file slow to open. */
	MAX_TIPS = 20000,
	TIP_NAME_BYTES = 100,
};

static const char *const colors[HEAT_LEVELS + 1] = {
	"#eceef2", "#c3d3ea", "#8fb4dc", "#f3d777", "#f5a54a", "#e5602f", "#a8142c",
};

static void draw_tip(const struct heatmap *map, const struct heatmap_bucket *cell,
		     struct writer *out)
{
	const struct binary *binary = map->binary;
	uint32_t index = binary ? binary_function_at(binary, cell->hottest) : FUNCTION_NONE;
	struct demangle_buffer name = { "" };

	if (index != FUNCTION_NONE)
		function_title(&binary->functions.items[index], DEMANGLE_NAME_ONLY, &name);
	name.text[TIP_NAME_BYTES] = '\0';
	markup(out, "<title>0x%" PRIx64 " %s %s</title>", cell->address,
	       figure_share((double)cell->count, map->total).text, name.text);
}

/* A dashed line draws all the cells of a row that did not run. */
static void draw_row(const struct heatmap *map, const struct grid *grid, const struct grid_row *row,
		     size_t y, struct writer *out)
{
	markup(out,
	       "<path class='cold' d='M%u %zuh%u' stroke='%s' stroke-width='%u' "
	       "stroke-dasharray='%u 1'/>",
	       LEFT, y + CELL / 2, SVG_COLUMNS * PITCH, colors[0], CELL, CELL);
	for (size_t i = 0; i < row->cell_count; i++) {
		const struct heatmap_bucket *cell = &grid->cells.items[row->first_cell + i];
		unsigned level = grid_level(grid, cell);

		markup(out, "<path class='h%u' fill='%s' d='M%u %zuh%uv%uh-%uz'>", level,
		       colors[level], LEFT + grid_column(grid, cell) * PITCH, y, CELL, CELL, CELL);
		if (grid->cells.count <= MAX_TIPS)
			draw_tip(map, cell, out);
		markup(out, "</path>");
	}
	markup(out, "\n");
}

static void draw_rows(const struct heatmap *map, const struct grid *grid, struct writer *out)
{
	size_t y = TOP, next_address_y = 0, next_section_y = 0;

	vec_foreach (row, &grid->rows) {
		if (row->skipped_bytes) {
			markup(out,
			       "<text x='%u' y='%zu' text-anchor='middle'>%s where nothing ran</text>",
			       LEFT + SVG_COLUMNS * PITCH / 2, y + GAP_HEIGHT - PITCH,
			       figure_bytes((double)row->skipped_bytes).text);
			y += GAP_HEIGHT;
		}
		if (y >= next_address_y || row->skipped_bytes) {
			markup(out, "<text x='%u' y='%zu' text-anchor='end'>0x%" PRIx64 "</text>",
			       LEFT - PITCH, y + CELL, row->address);
			next_address_y = y + LABEL_HEIGHT;
		}
		if (row->section) {
			next_section_y = MAX(next_section_y, y + CELL);
			markup(out, "<text x='%u' y='%zu'>%s</text>", WIDTH - RIGHT + PITCH,
			       next_section_y, row->section);
			next_section_y += LABEL_HEIGHT / 2;
		}
		draw_row(map, grid, row, y, out);
		y += PITCH;
	}
}

static void draw_legend(const struct grid *grid, size_t y, struct writer *out)
{
	for (unsigned level = 1; level <= HEAT_LEVELS; level++) {
		unsigned x = LEFT + (level - 1) * LEGEND_PITCH;

		markup(out,
		       "<path class='h%u' fill='%s' d='M%u %zuh9v-9h-9z'/>"
		       "<text x='%u' y='%zu'>&#8804;%s</text>",
		       level, colors[level], x, y + 1, x + 2 * PITCH, y,
		       figure_count((double)grid->ceilings[level - 1]).text);
	}
	markup(out, "<text x='%u' y='%zu' text-anchor='end'>%s a cell, %s a row</text>",
	       WIDTH - RIGHT, y, figure_bytes((double)grid->cells.bucket_bytes).text,
	       figure_bytes((double)grid->cells.bucket_bytes * SVG_COLUMNS).text);
}

int heatmap_write_svg(const struct heatmap *map, struct writer *out)
{
	struct grid grid;
	size_t height = TOP + LEGEND_HEIGHT;

	if (grid_make(&grid, map, SVG_COLUMNS, MAX_SVG_ROWS) < 0)
		return -ENOMEM;
	vec_foreach (row, &grid.rows)
		height += PITCH + (row->skipped_bytes ? GAP_HEIGHT : 0);
	markup(out,
	       "<svg xmlns='http://www.w3.org/2000/svg' class='map' role='img' "
	       "aria-label='Heat map' width='%u' height='%zu' viewBox='0 0 %u %zu' "
	       "font-family='monospace' font-size='10' fill='#626b7a'>\n"
	       "<rect width='100%%' height='100%%' fill='#fff'/>\n",
	       WIDTH, height, WIDTH, height);
	draw_rows(map, &grid, out);
	draw_legend(&grid, height - LEGEND_HEIGHT / 3, out);
	markup(out, "</svg>\n");
	grid_free(&grid);
	return 0;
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
	return json_pack("{so so sf so so}", "block_size", json_count(map->buckets.bucket_bytes),
			 "buckets", json_count(map->buckets.count), "unmapped_percent",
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
		return heatmap_write_svg(map, out) < 0 ? diag_nomem(diag) : 0;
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
