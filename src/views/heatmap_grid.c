#include "views/heatmap_grid.h"

#include "base/sort.h"

/* A shorter gap is drawn, so that the picture keeps its proportions. */
#define MAX_EMPTY_ROWS 3
/* Rows stay far below what an address can hold. */
#define MAX_CELL_BYTES ((uint64_t)1 << 48)
/* On a shared scale, each level holds shares up to this many times those of the one below. */
#define LEVEL_RATIO 4
#define RECENT_PORTIONS 2048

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

/* The hottest function of each cell */

/* What one function has of one cell's count. */
struct portion {
	size_t cell;
	uint32_t function;
	uint64_t address; /* in both */
	double count;
};

/* A vec that knows where some functions last had a portion, which leaves few to sort. */
struct portion_list {
	struct portion *items;
	size_t count, capacity;
	size_t recent[RECENT_PORTIONS];
};

static int add_portion(struct portion_list *list, struct portion portion)
{
	size_t *recent = &list->recent[portion.function % RECENT_PORTIONS];
	struct portion *known = *recent < list->count ? &list->items[*recent] : NULL;

	if (known && known->cell == portion.cell && known->function == portion.function) {
		known->count += portion.count;
		return 0;
	}
	*recent = list->count;
	return vec_push(list, portion);
}

/* A run counts in a cell once for each bucket that it touches there, as in the cell's own count. */
static int apportion_run(const struct grid *grid, const struct heatmap_run *run,
			 struct portion_list *list)
{
	const struct heatmap_buckets *cells = &grid->cells;
	uint64_t bucket_bytes = grid->map->buckets.bucket_bytes;

	for (uint64_t from = run->from, to; from <= run->to; from = to + 1) {
		struct portion portion = {
			.cell = count_up_to(cells->items, cells->count, address, from) - 1,
			.function = binary_function_at(grid->map->binary, from),
			.address = from,
		};
		uint64_t touched;

		to = MIN(run->to, from | (cells->bucket_bytes - 1));
		touched = to / bucket_bytes - from / bucket_bytes + 1;
		portion.count = (double)run->count * (double)touched;
		if (add_portion(list, portion) < 0)
			return -ENOMEM;
		if (to == run->to)
			break;
	}
	return 0;
}

static int compare_portions(const void *left, const void *right)
{
	const struct portion *a = left, *b = right;

	return a->cell != b->cell ? COMPARE(a->cell, b->cell) : COMPARE(a->function, b->function);
}

static void choose_hottest(struct grid *grid, struct portion_list *list)
{
	double sum = 0, most = 0;

	vec_sort(list, compare_portions);
	vec_foreach (portion, list) {
		bool is_first = portion == list->items;

		if (is_first || portion->cell != portion[-1].cell)
			most = 0;
		if (is_first || compare_portions(portion, portion - 1) != 0)
			sum = 0;
		sum += portion->count;
		if (sum > most)
			grid->hottest[portion->cell] = portion->address;
		most = MAX(most, sum);
	}
}

int grid_find_hottest(struct grid *grid)
{
	struct portion_list list = { 0 };
	int ret = -ENOMEM;

	if (grid->hottest || !grid->map->binary)
		return 0;
	grid->hottest = calloc(grid->cells.count, sizeof(*grid->hottest));
	if (!grid->hottest)
		goto out;
	vec_foreach (run, &grid->map->runs)
		if (apportion_run(grid, run, &list) < 0)
			goto out;
	choose_hottest(grid, &list);
	ret = 0;
out:
	vec_free(&list);
	return ret;
}

static size_t hottest_cell(const struct grid *grid, const struct grid_row *row)
{
	size_t hottest = row->first_cell;

	for (size_t i = hottest; i < row->first_cell + row->cell_count; i++)
		if (grid->cells.items[i].count > grid->cells.items[hottest].count)
			hottest = i;
	return hottest;
}

static uint64_t hottest_bucket(const struct grid *grid, size_t cell)
{
	const struct heatmap_buckets *buckets = &grid->map->buckets;
	uint64_t first = grid->cells.items[cell].address;
	size_t at = count_up_to(buckets->items, buckets->count, address,
				first + grid->cells.bucket_bytes - 1);
	const struct heatmap_bucket *hottest = &buckets->items[at - 1];

	while (at-- > 0 && buckets->items[at].address >= first)
		if (buckets->items[at].count >= hottest->count)
			hottest = &buckets->items[at];
	return hottest->address;
}

/* The section of what ran most in @cell. The runs are asked only if its hottest bucket leaves one
 * section, since going through them takes as long as all the rest of the picture. */
static int find_section(struct grid *grid, size_t cell, const struct section **out)
{
	const struct image *image = grid->map->binary->image;
	uint64_t first = hottest_bucket(grid, cell);

	*out = image_section_at(image, first);
	if (*out && *out == image_section_at(image, first + grid->map->buckets.bucket_bytes - 1))
		return 0;
	if (grid_find_hottest(grid) < 0)
		return -ENOMEM;
	*out = image_section_at(image, grid->hottest[cell]);
	return 0;
}

static int name_sections(struct grid *grid)
{
	const struct section *shown = NULL;

	vec_foreach (row, &grid->rows) {
		const struct section *section;

		if (!row->cell_count)
			continue;
		if (find_section(grid, hottest_cell(grid, row), &section) < 0)
			return -ENOMEM;
		if (!section || section == shown)
			continue;
		row->section = section->name;
		shown = section;
	}
	return 0;
}

/* The scale */

static double highest_count(const struct grid *grid)
{
	uint64_t most = 0;

	vec_foreach (cell, &grid->cells)
		most = MAX(most, cell->count);
	return (double)most;
}

/* These are BOLT's levels. */
static void scale_alone(struct grid *grid)
{
	double most = highest_count(grid);

	for (unsigned level = 1; level <= HEAT_LEVELS; level++)
		grid->ceilings[level - 1] =
			MAX(level, floor(pow(most, (double)level / HEAT_LEVELS)));
}

static void scale_together(struct grid *grids, size_t count)
{
	double most = 0;

	for (struct grid *grid = grids; grid < grids + count; grid++)
		most = MAX(most, highest_count(grid) / grid->map->total);
	for (struct grid *grid = grids; grid < grids + count; grid++) {
		grid->is_relative = true;
		for (unsigned level = 1; level <= HEAT_LEVELS; level++)
			grid->ceilings[level - 1] =
				most * grid->map->total / pow(LEVEL_RATIO, HEAT_LEVELS - level);
	}
}

static int finish(struct grid *grid, uint64_t cell_bytes)
{
	if (grid->cells.bucket_bytes < cell_bytes && lay_out(grid, &grid->cells, cell_bytes) < 0)
		return -ENOMEM;
	return grid->map->binary ? name_sections(grid) : 0;
}

int grid_make(struct grid *grids, const struct heatmap *maps, size_t count, unsigned columns,
	      size_t max_rows)
{
	uint64_t cell_bytes = 0;

	for (size_t i = 0; i < count; i++) {
		grids[i].map = &maps[i];
		grids[i].columns = columns;
		if (fit_rows(&grids[i], &maps[i], max_rows) < 0)
			return -ENOMEM;
		cell_bytes = MAX(cell_bytes, grids[i].cells.bucket_bytes);
	}
	for (size_t i = 0; i < count; i++)
		if (finish(&grids[i], cell_bytes) < 0)
			return -ENOMEM;
	if (count == 1)
		scale_alone(grids);
	else
		scale_together(grids, count);
	return 0;
}

void grid_free(struct grid *grid)
{
	vec_free(&grid->cells);
	vec_free(&grid->rows);
	free(grid->hottest);
}

unsigned grid_level(const struct grid *grid, const struct heatmap_bucket *cell)
{
	unsigned level = 1;

	while (level < HEAT_LEVELS && (double)cell->count > grid->ceilings[level - 1])
		level++;
	return level;
}

unsigned grid_column(const struct grid *grid, const struct heatmap_bucket *cell)
{
	return (unsigned)(cell->address / grid->cells.bucket_bytes % grid->columns);
}

struct figure grid_ceiling(const struct grid *grid, unsigned level)
{
	double ceiling = grid->ceilings[level - 1], percent = percent_of(ceiling, grid->map->total);
	struct figure figure;

	if (!grid->is_relative)
		return figure_count(ceiling);
	snprintf(figure.text, sizeof(figure.text), "%.*g%%", percent < 10 ? 2 : 3, percent);
	return figure;
}
