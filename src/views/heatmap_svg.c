/* heatmap_svg.c - a heat map as a picture.
 *
 * Lengths are in pixels. Only the cells stretch with the picture's width, so its words are as large
 * on a telephone as on a desk. The colours are attributes that suit a light ground, and a page's
 * style sheet overrides them by class.
 */
#include "binary/names.h"
#include "views/heatmap_grid.h"
#include "views/markup.h"

enum {
	COLUMNS = 128,
	MAX_ROWS = 48,
	MAX_COMPARED_ROWS = 24,
	PITCH = 7,
	CELL = PITCH - 1,
	WIDTH = COLUMNS * PITCH,
	/* The addresses stand in a margin, which a page's style sheet leaves for them. */
	NEAR_MARGIN = 76,
	FAR_MARGIN = 128,
	FILE_PADDING = 8,
	LINE_HEIGHT = 18,
	ADDRESS_PITCH = 4 * PITCH,
	SWATCH_WIDTH = 54,
	LEGEND_HEIGHT = 3 * LINE_HEIGHT + PITCH,
	/* Beyond this many cells, their tips would make the file slow to open. */
	MAX_TIPS = 20000,
	TIP_NAME_BYTES = 400,
};

static const char *const colors[HEAT_LEVELS + 1] = {
	"#eceef2", "#c3d3ea", "#8fb4dc", "#f3d777", "#f5a54a", "#e5602f", "#a8142c",
};

static unsigned margin_of(const struct grid *grid)
{
	return grid->rows.items[grid->rows.count - 1].address >> 32 ? FAR_MARGIN : NEAR_MARGIN;
}

/* Of the line of words above a row. */
static size_t heading_height(const struct grid_row *row)
{
	return row->skipped_bytes || row->section ? LINE_HEIGHT : 0;
}

static size_t rows_height(const struct grid *grid)
{
	size_t height = PITCH;

	vec_foreach (row, &grid->rows)
		height += heading_height(row) + PITCH;
	return height;
}

static void draw_tip(const struct grid *grid, size_t index, struct writer *out)
{
	const struct heatmap_bucket *cell = &grid->cells.items[index];
	const struct binary *binary = grid->map->binary;
	uint32_t function =
		binary ? binary_function_at(binary, grid->hottest[index]) : FUNCTION_NONE;
	struct demangle_buffer name;

	*name.text = '\0';
	if (function != FUNCTION_NONE)
		function_title(&binary->functions.items[function], DEMANGLE_NAME_ONLY, &name);
	memcpy(name.text + TIP_NAME_BYTES, "...", sizeof("..."));
	markup(out, "<title>0x%" PRIx64 " %s %s</title>", cell->address,
	       figure_share((double)cell->count, grid->map->total).text, name.text);
}

/* A dashed line draws all the cells of a row that did not run. */
static void draw_row(const struct grid *grid, const struct grid_row *row, size_t y,
		     struct writer *out)
{
	markup(out,
	       "<path class='cold' d='M0 %zuh%u' stroke='%s' stroke-width='%u' "
	       "stroke-dasharray='%u 1'/>",
	       y + CELL / 2, WIDTH, colors[0], CELL, CELL);
	for (size_t i = row->first_cell; i < row->first_cell + row->cell_count; i++) {
		const struct heatmap_bucket *cell = &grid->cells.items[i];
		unsigned level = grid_level(grid, cell);

		markup(out, "<path class='h%u' fill='%s' d='M%u %zuh%uv%uh-%uz'>", level,
		       colors[level], grid_column(grid, cell) * PITCH, y, CELL, CELL, CELL);
		if (grid->cells.count <= MAX_TIPS)
			draw_tip(grid, i, out);
		markup(out, "</path>");
	}
	markup(out, "\n");
}

static void draw_cells(const struct grid *grid, struct writer *out)
{
	size_t y = PITCH, height = rows_height(grid);

	markup(out, "<svg height='%zu' viewBox='0 0 %u %zu' preserveAspectRatio='none'>\n", height,
	       WIDTH, height);
	vec_foreach (row, &grid->rows) {
		y += heading_height(row);
		draw_row(grid, row, y, out);
		y += PITCH;
	}
	markup(out, "</svg>\n");
}

static void draw_labels(const struct grid *grid, struct writer *out)
{
	size_t y = PITCH, next_address_y = 0;

	vec_foreach (row, &grid->rows) {
		y += heading_height(row);
		if (row->section)
			markup(out, "<text y='%zu'>%s</text>", y - CELL + 1, row->section);
		if (row->skipped_bytes)
			markup(out, "<text x='100%%' y='%zu' text-anchor='end'>%s unused</text>",
			       y - CELL + 1, figure_bytes((double)row->skipped_bytes).text);
		if (y >= next_address_y || heading_height(row)) {
			markup(out, "<text x='-%u' y='%zu' text-anchor='end'>0x%" PRIx64 "</text>",
			       PITCH, y + PITCH, row->address);
			next_address_y = y + ADDRESS_PITCH;
		}
		y += PITCH;
	}
}

/* It begins in the margin, to fit a narrow page. */
static void draw_legend(const struct grid *grid, struct writer *out)
{
	size_t y = rows_height(grid) + LINE_HEIGHT;
	double left = -(double)margin_of(grid);

	markup(out, "<text x='%g' y='%zu'>%s a cell, %s a row; %s up to</text>", left, y,
	       figure_bytes((double)grid->cells.bucket_bytes).text,
	       figure_bytes((double)grid->cells.bucket_bytes * COLUMNS).text,
	       grid->is_relative ? "shares" : "counts");
	for (unsigned level = 1; level <= HEAT_LEVELS; level++) {
		double x = left + (level - 1) * SWATCH_WIDTH;

		markup(out,
		       "<path class='h%u' fill='%s' d='M%g %zuh%uv%uh-%uz'/><text x='%g' y='%zu'>%s</text>",
		       level, colors[level], x, y + PITCH, SWATCH_WIDTH - 1, PITCH,
		       SWATCH_WIDTH - 1, x, y + PITCH + LINE_HEIGHT + 2,
		       grid_ceiling(grid, level).text);
	}
}

static void draw(const struct grid *grid, struct writer *out)
{
	draw_cells(grid, out);
	draw_labels(grid, out);
	draw_legend(grid, out);
}

static void draw_in_page(const struct grid *grid, struct writer *out)
{
	markup(out,
	       "<div class='map%s'><svg role='img' aria-label='Heat map' width='100%%' height='%zu'>\n",
	       margin_of(grid) == FAR_MARGIN ? " far" : "", rows_height(grid) + LEGEND_HEIGHT);
	draw(grid, out);
	markup(out, "</svg></div>\n");
}

static void draw_file(const struct grid *grid, struct writer *out)
{
	unsigned left = FILE_PADDING + margin_of(grid), width = left + WIDTH + FILE_PADDING;
	size_t height = rows_height(grid) + LEGEND_HEIGHT;

	markup(out,
	       "<svg xmlns='http://www.w3.org/2000/svg' role='img' aria-label='Heat map' "
	       "width='%u' height='%zu' viewBox='0 0 %u %zu' "
	       "font-family='monospace' font-size='11' fill='#626b7a'>\n"
	       "<rect width='100%%' height='100%%' fill='#fff'/>\n"
	       "<svg x='%u' width='%u' overflow='visible'>\n",
	       width, height, width, height, left, WIDTH);
	draw(grid, out);
	markup(out, "</svg></svg>\n");
}

int heatmap_write_svg(const struct heatmap *map, bool is_file, struct writer *out)
{
	struct grid grid = { 0 };
	int ret = grid_make(&grid, map, 1, COLUMNS, MAX_ROWS);

	if (ret == 0)
		ret = grid_find_hottest(&grid);
	if (ret == 0 && is_file)
		draw_file(&grid, out);
	else if (ret == 0)
		draw_in_page(&grid, out);
	grid_free(&grid);
	return ret;
}

int heatmap_write_svg_pair(const struct heatmap maps[2], const char *const titles[2],
			   struct writer *out)
{
	struct grid grids[2] = { 0 };
	int ret = grid_make(grids, maps, 2, COLUMNS, MAX_COMPARED_ROWS);

	for (size_t i = 0; i < 2; i++) {
		markup(out, "<h3>%s</h3>", titles[i]);
		if (ret == 0)
			ret = grid_find_hottest(&grids[i]);
		if (ret == 0)
			draw_in_page(&grids[i], out);
		grid_free(&grids[i]);
	}
	return ret;
}
