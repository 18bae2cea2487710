/* heatmap_grid.h - a heat map laid out in rows of cells, which both of its pictures show.
 *
 * A map can have millions of buckets, so a grid sums them into cells, which are as small as a
 * limited number of rows allows. Long stretches where nothing ran are left out.
 */
#pragma once

#include "views/figure.h"
#include "views/heatmap.h"

struct grid_row {
	uint64_t address;
	size_t first_cell, cell_count; /* those that ran */
	uint64_t skipped_bytes;	       /* before it, where nothing ran and no row is drawn */
	const char *section;	       /* its name in the first row that shows it; else NULL */
};

struct grid {
	const struct heatmap *map;
	struct heatmap_buckets cells;
	/* For each cell, an address that ran in its hottest function; see grid_find_hottest(). */
	uint64_t *hottest;
	VEC(struct grid_row) rows;
	unsigned columns;
	double ceilings[HEAT_LEVELS]; /* the highest count of each level from 1 */
	bool is_relative;	      /* the levels stand for shares of the map's total */
};

/*
 * Fills in one zeroed grid for each of @count maps. Several grids get one scale: their cells have
 * one size, and a level means the same share of the total in each. @columns is a power of two.
 * Returns 0 or -ENOMEM. Call grid_free() on each whatever the result.
 */
int grid_make(struct grid *grids, const struct heatmap *maps, size_t count, unsigned columns,
	      size_t max_rows);
void grid_free(struct grid *grid);

/* Fills in grid->hottest, if the map has a binary. 0 or -ENOMEM. */
int grid_find_hottest(struct grid *grid);

/* From 1 to HEAT_LEVELS. */
unsigned grid_level(const struct grid *grid, const struct heatmap_bucket *cell);
unsigned grid_column(const struct grid *grid, const struct heatmap_bucket *cell);

/* What a legend says of a @level: its highest count or share. */
struct figure grid_ceiling(const struct grid *grid, unsigned level);
