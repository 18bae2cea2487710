#include "views/grid.h"

#include <math.h>

enum {
	/* A shorter gap is drawn, so that the picture keeps its proportions. */
	MAX_EMPTY_ROWS = 3
};

/* Rows stay far below what an address can hold. */
#define MAX_CELL_BYTES ((uint64_t)1 << 48)

static int add_rows(struct grid *grid)
{
	const struct heat_buckets *cells = &grid->cells;
	uint64_t row_bytes = cells->bucket_bytes * grid->columns;
	uint64_t next = cells->items->address & -row_bytes;

	grid->rows.count = 0;
	for (size_t i = 0; i < cells->count; next += row_bytes) {
		uint64_t gap = (cells->items[i].address & -row_bytes) - next;
		struct grid_row row = { .first_cell = i };

		row.skipped_bytes = gap > MAX_EMPTY_ROWS * row_bytes ? gap : 0;
		row.address = next += row.skipped_bytes;
		for (; i < cells->count && cells->items[i].address - next < row_bytes; i++)
			row.cell_count++;
		if (vec_push(&grid->rows, row) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int double_cells(struct grid *grid)
{
	struct heat_buckets fine = grid->cells;
	int ret;

	grid->cells = (struct heat_buckets){ 0 };
	ret = heat_coarsen(&fine, 2 * fine.bucket_bytes, &grid->cells);
	vec_free(&fine);
	return ret < 0 ? ret : add_rows(grid);
}

static void name_sections(struct grid *grid, const struct image *image)
{
	const struct section *shown = NULL;

	vec_foreach (row, &grid->rows) {
		const struct heat_bucket *cells = grid->cells.items + row->first_cell;
		const struct section *section =
			row->cell_count
				? image_section_at(image, cells[row->cell_count - 1].hottest)
				: NULL;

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

/* No smaller cells could hold what ran, even without a gap. */
static uint64_t least_cell_bytes(const struct heat *heat, size_t max_cells)
{
	uint64_t bytes = heat->buckets.bucket_bytes;

	for (size_t cells = heat->buckets.count; !heat->is_size_chosen && cells > max_cells;
	     cells /= 2)
		bytes *= 2;
	return bytes;
}

int grid_make(struct grid *grid, const struct heat *heat, unsigned columns, size_t max_rows)
{
	int ret = heat_coarsen(&heat->buckets, least_cell_bytes(heat, columns * max_rows),
			       &grid->cells);

	grid->columns = columns;
	if (ret == 0)
		ret = add_rows(grid);
	while (ret == 0 && !heat->is_size_chosen && grid->rows.count > max_rows &&
	       grid->cells.bucket_bytes < MAX_CELL_BYTES)
		ret = double_cells(grid);
	if (ret == 0 && heat->binary)
		name_sections(grid, heat->binary->image);
	set_ceilings(grid);
	return ret;
}

void grid_free(struct grid *grid)
{
	vec_free(&grid->cells);
	vec_free(&grid->rows);
}

unsigned grid_level(const struct grid *grid, const struct heat_bucket *cell)
{
	unsigned level = 1;

	while (level < HEAT_LEVELS && cell->count > grid->ceilings[level - 1])
		level++;
	return level;
}
