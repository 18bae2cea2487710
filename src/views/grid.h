/* grid.h - a heat map laid out in rows of cells, for the terminal and for SVG. */
#pragma once

#include "views/figure.h"
#include "views/heat.h"

struct grid_row {
	uint64_t address;
	size_t first_cell, cell_count; /* those that ran */
	uint64_t skipped_bytes;	       /* before it, where nothing ran and no row is drawn */
	const char *section;	       /* its name in the first row that shows it; else NULL */
};

struct grid {
	struct heat_buckets cells;
	VEC(struct grid_row) rows;
	unsigned columns;
	uint64_t ceilings[HEAT_LEVELS]; /* the highest count of each level from 1, as in BOLT */
};

/* Fills in the zeroed @grid. Unless the user chose their size, cells grow until there are at most
 * @max_rows. @columns is a power of two. Call grid_free() whatever the result: 0 or -ENOMEM. */
int grid_make(struct grid *grid, const struct heat *heat, unsigned columns, size_t max_rows);
void grid_free(struct grid *grid);

/* From 1 to HEAT_LEVELS. */
unsigned grid_level(const struct grid *grid, const struct heat_bucket *cell);

static inline unsigned grid_column(const struct grid *grid, const struct heat_bucket *cell)
{
	return (unsigned)(cell->address / grid->cells.bucket_bytes % grid->columns);
}
