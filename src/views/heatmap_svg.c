/* heatmap_svg.c - a heat map as a picture. Its colours are attributes, for a light ground, and a
 * page's style sheet overrides them by class. */
#include <inttypes.h>

#include "binary/names.h"
#include "views/grid.h"
#include "views/heatmap.h"
#include "views/markup.h"

/* Lengths are in pixels. */
enum {
	COLUMNS = 128,
	MAX_ROWS = 48,
	PITCH = 7,
	CELL = PITCH - 1,
	LEFT = 76,
	RIGHT = 84,
	TOP = 8,
	WIDTH = LEFT + COLUMNS * PITCH + RIGHT,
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

static void write_tip(const struct heat *heat, const struct heat_bucket *cell, struct writer *out)
{
	const struct binary *binary = heat->binary;
	uint32_t index = binary ? binary_function_at(binary, cell->hottest) : FUNCTION_NONE;
	struct demangle_buffer name = { "" };

	if (index != FUNCTION_NONE)
		function_title(&binary->functions.items[index], DEMANGLE_NAME_ONLY, &name);
	name.text[TIP_NAME_BYTES] = '\0';
	markup(out, "<title>0x%" PRIx64 " %s %s</title>", cell->address,
	       figure_share((double)cell->count, heat->total).text, name.text);
}

/* A dashed line draws all the cells of a row that did not run. */
static void write_row(const struct heat *heat, const struct grid *grid, const struct grid_row *row,
		      size_t y, struct writer *out)
{
	markup(out,
	       "<path class='cold' d='M%u %zuh%u' stroke='%s' stroke-width='%u' "
	       "stroke-dasharray='%u 1'/>",
	       LEFT, y + CELL / 2, COLUMNS * PITCH, colors[0], CELL, CELL);
	for (size_t i = 0; i < row->cell_count; i++) {
		const struct heat_bucket *cell = &grid->cells.items[row->first_cell + i];
		unsigned level = grid_level(grid, cell);

		markup(out, "<path class='h%u' fill='%s' d='M%u %zuh%uv%uh-%uz'>", level,
		       colors[level], LEFT + grid_column(grid, cell) * PITCH, y, CELL, CELL, CELL);
		if (grid->cells.count <= MAX_TIPS)
			write_tip(heat, cell, out);
		markup(out, "</path>");
	}
	markup(out, "\n");
}

static void write_rows(const struct heat *heat, const struct grid *grid, struct writer *out)
{
	size_t y = TOP, next_address_y = 0, next_section_y = 0;

	vec_foreach (row, &grid->rows) {
		if (row->skipped_bytes) {
			markup(out,
			       "<text x='%u' y='%zu' text-anchor='middle'>%s where nothing ran</text>",
			       LEFT + COLUMNS * PITCH / 2, y + GAP_HEIGHT - PITCH,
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
		write_row(heat, grid, row, y, out);
		y += PITCH;
	}
}

static void write_legend(const struct grid *grid, size_t y, struct writer *out)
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
	       figure_bytes((double)grid->cells.bucket_bytes * COLUMNS).text);
}

int heatmap_write_svg(const struct heat *heat, struct writer *out)
{
	struct grid grid = { 0 };
	size_t height = TOP + LEGEND_HEIGHT;
	int ret = grid_make(&grid, heat, COLUMNS, MAX_ROWS);

	vec_foreach (row, &grid.rows)
		height += PITCH + (row->skipped_bytes ? GAP_HEIGHT : 0);
	if (ret == 0) {
		markup(out,
		       "<svg xmlns='http://www.w3.org/2000/svg' class='map' role='img' "
		       "aria-label='Heat map' width='%u' height='%zu' viewBox='0 0 %u %zu' "
		       "font-family='monospace' font-size='10' fill='#626b7a'>\n"
		       "<rect width='100%%' height='100%%' fill='#fff'/>\n",
		       WIDTH, height, WIDTH, height);
		write_rows(heat, &grid, out);
		write_legend(&grid, height - LEGEND_HEIGHT / 3, out);
		markup(out, "</svg>\n");
	}
	grid_free(&grid);
	return ret;
}
