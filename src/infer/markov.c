#include "infer/markov.h"

/* Every block has this chance to be the last, so that an endless loop has a finite count. */
#define LEAK 1e-12

#define ON_STACK (MARKOV_UNREACHED - 1)

struct frame {
	uint32_t block, next_edge;
};

/* Gives rows to all that @root leads to. */
static void search_from(struct markov *markov, uint32_t root, struct frame *stack)
{
	const struct flow_graph *graph = markov->graph;
	size_t depth = 0;

	markov->row_of[root] = ON_STACK;
	stack[depth++] = (struct frame){ root, 0 };
	while (depth) {
		struct frame *frame = &stack[depth - 1];
		const struct flow_block *block = &graph->blocks.items[frame->block];
		uint32_t to;

		if (frame->next_edge == block->edge_count) {
			markov->row_of[frame->block] = (uint32_t)markov->rows.count;
			markov->rows.items[markov->rows.count++] =
				(struct markov_row){ .block = frame->block, .is_root = !--depth };
			continue;
		}
		to = graph->edges.items[block->first_edge + frame->next_edge++].to;
		if (to != FLOW_OUTSIDE && markov->row_of[to] == MARKOV_UNREACHED) {
			markov->row_of[to] = ON_STACK;
			stack[depth++] = (struct frame){ to, 0 };
		}
	}
}

/* Makes @root a root if it leads to a needed block that has no row yet. Blocks that turn out to
 * lead to none join @useless, and are not tried as roots again. */
static void try_root(struct markov *markov, uint32_t root, const uint64_t *needed,
		     uint64_t *useless, struct frame *stack)
{
	size_t first = markov->rows.count;

	if (markov->row_of[root] != MARKOV_UNREACHED || bitmap_has(useless, root))
		return;
	search_from(markov, root, stack);
	for (size_t i = first; i < markov->rows.count; i++)
		if (bitmap_has(needed, markov->rows.items[i].block))
			return;
	while (markov->rows.count > first) {
		uint32_t block = markov->rows.items[--markov->rows.count].block;

		markov->row_of[block] = MARKOV_UNREACHED;
		bitmap_add(useless, block);
	}
}

static int order_blocks(struct markov *markov, const uint64_t *needed)
{
	const struct flow_block *blocks = markov->graph->blocks.items;
	size_t count = markov->graph->blocks.count;
	struct frame *stack = reallocarray(NULL, count, sizeof(*stack));
	uint64_t *useless = bitmap_new(count);
	int ret = -ENOMEM;

	markov->row_of = reallocarray(NULL, count, sizeof(*markov->row_of));
	if (!stack || !useless || !markov->row_of || vec_reserve(&markov->rows, count) < 0)
		goto out;
	memset(markov->row_of, 0xff, count * sizeof(*markov->row_of)); /* MARKOV_UNREACHED */
	search_from(markov, 0, stack);
	for (uint32_t i = 0; i < count; i++)
		if (blocks[i].flags & FLOW_IS_ENTERED)
			try_root(markov, i, needed, useless, stack);
	for (uint32_t i = 0; i < count; i++)
		if (!(blocks[i].flags & FLOW_IS_PADDING))
			try_root(markov, i, needed, useless, stack);
	ret = 0;
out:
	free(stack);
	free(useless);
	return ret;
}

DEFINE_RISING_ORDER(compare_terms, struct markov_term, row)

/* @marks holds, for each row, one more than the last row that has a term for it. */
static int add_term(struct markov *markov, uint32_t row, uint32_t to, uint32_t *marks)
{
	if (to == row)
		markov->rows.items[row].is_loop_header = true;
	if (to == MARKOV_UNREACHED || to == row || marks[to] == row + 1)
		return 0;
	marks[to] = row + 1;
	return vec_push(&markov->terms, (struct markov_term){ to, 0 });
}

/* A row has a term for each successor and, where that is an earlier row, for its later terms.
 * Returns the number of steps that eliminating the earlier rows takes, or -ENOMEM. */
static int64_t find_terms(struct markov *markov, uint32_t index, uint32_t *marks)
{
	struct markov_row *row = &markov->rows.items[index];
	const struct flow_graph *graph = markov->graph;
	int64_t steps = 0;

	row->first_term = row->first_later = (uint32_t)markov->terms.count;
	flow_edge_foreach (edge, graph, &graph->blocks.items[row->block])
		if (add_term(markov, index, markov_target(markov, edge), marks) < 0)
			return -ENOMEM;
	for (size_t i = row->first_term; i < markov->terms.count; i++) {
		const struct markov_row *earlier = &markov->rows.items[markov->terms.items[i].row];

		if (earlier > row)
			continue;
		row->first_later++;
		steps += earlier->end_term - earlier->first_later;
		for (uint32_t k = earlier->first_later; k < earlier->end_term; k++)
			if (add_term(markov, index, markov->terms.items[k].row, marks) < 0)
				return -ENOMEM;
	}
	row->end_term = (uint32_t)markov->terms.count;
	if (row->end_term - row->first_term > 1)
		qsort(markov->terms.items + row->first_term, row->end_term - row->first_term,
		      sizeof(*markov->terms.items), compare_terms);
	return steps;
}

/* -E2BIG if there are too many. */
static int find_all_terms(struct markov *markov)
{
	int64_t budget = MARKOV_MAX_TERMS_PER_EDGE * (int64_t)markov->graph->edges.count;
	uint32_t *marks = calloc(markov->rows.count, sizeof(*marks));
	int64_t steps = marks ? 0 : -ENOMEM;

	markov->terms.count = 0;
	for (uint32_t i = 0; steps >= 0 && budget >= 0 && i < markov->rows.count; i++) {
		steps = find_terms(markov, i, marks);
		budget -= steps;
	}
	free(marks);
	if (steps < 0)
		return -ENOMEM;
	return budget < 0 ? -E2BIG : 0;
}

static void open_loops(struct markov *markov)
{
	vec_foreach (edge, &markov->graph->edges) {
		uint32_t to = markov_target(markov, edge);

		if (to != MARKOV_UNREACHED && to >= markov->row_of[edge->from])
			markov->rows.items[to].is_root = true;
	}
	markov->has_open_loops = true;
}

int markov_prepare(struct markov *markov, const struct flow_graph *graph, const uint64_t *needed)
{
	int ret;

	markov->graph = graph;
	if (order_blocks(markov, needed) < 0)
		return -ENOMEM;
	ret = find_all_terms(markov);
	if (ret == -E2BIG) {
		open_loops(markov);
		ret = find_all_terms(markov);
	}
	if (ret < 0)
		return ret;
	/* A row's first later term is the header of the innermost loop around it. */
	for (size_t i = markov->rows.count; i--;) {
		struct markov_row *row = &markov->rows.items[i];

		row->loop_depth = row->is_loop_header;
		if (row->first_later < row->end_term)
			row->loop_depth +=
				markov->rows.items[markov->terms.items[row->first_later].row]
					.loop_depth;
	}
	return 0;
}

void markov_free(struct markov *markov)
{
	vec_free(&markov->rows);
	vec_free(&markov->terms);
	free(markov->row_of);
	markov->row_of = NULL;
}

/* The chance to go on is summed, and not found by subtracting the chance to come back from 1, so
 * nothing cancels however often a loop turns. */
static void eliminate(struct markov *markov, struct markov_row *row, const double *chances)
{
	const struct flow_graph *graph = markov->graph;
	const struct flow_block *block = &graph->blocks.items[row->block];
	struct markov_row *rows = markov->rows.items;
	struct markov_term *terms = markov->terms.items;
	double exit = block->edge_count ? LEAK : 1, onward = 0;

	flow_edge_foreach (edge, graph, block) {
		uint32_t to = markov_target(markov, edge);

		*(to == MARKOV_UNREACHED ? &exit : &rows[to].workspace) +=
			chances[edge - graph->edges.items];
	}
	for (uint32_t i = row->first_term; i < row->end_term; i++) {
		struct markov_row *other = &rows[terms[i].row];
		double chance = terms[i].chance = other->workspace;

		other->workspace = 0;
		if (other > row) {
			onward += chance;
			continue;
		}
		exit += chance * other->exit;
		for (uint32_t k = other->first_later; k < other->end_term; k++)
			rows[terms[k].row].workspace += chance * terms[k].chance;
	}
	row->workspace = 0;
	row->visits = 1 / (onward + exit);
	row->exit = exit * row->visits;
	for (uint32_t i = row->first_later; i < row->end_term; i++)
		terms[i].chance *= row->visits;
}

void markov_set_chances(struct markov *markov, const double *chances)
{
	vec_foreach (row, &markov->rows)
		eliminate(markov, row, chances);
}

void markov_count(const struct markov *markov, double *counts)
{
	const struct markov_row *rows = markov->rows.items;
	const struct markov_term *terms = markov->terms.items;

	for (size_t i = 0; i < markov->rows.count; i++)
		for (uint32_t k = rows[i].first_later; k < rows[i].end_term; k++)
			counts[terms[k].row] += counts[i] * terms[k].chance;
	for (size_t i = markov->rows.count; i--;) {
		counts[i] *= rows[i].visits;
		for (uint32_t k = rows[i].first_term; k < rows[i].first_later; k++)
			counts[terms[k].row] += counts[i] * terms[k].chance;
	}
}

void markov_value(const struct markov *markov, double *values)
{
	const struct markov_row *rows = markov->rows.items;
	const struct markov_term *terms = markov->terms.items;

	for (size_t i = 0; i < markov->rows.count; i++) {
		for (uint32_t k = rows[i].first_term; k < rows[i].first_later; k++)
			values[i] += terms[k].chance * values[terms[k].row];
		values[i] *= rows[i].visits;
	}
	for (size_t i = markov->rows.count; i--;)
		for (uint32_t k = rows[i].first_later; k < rows[i].end_term; k++)
			values[i] += terms[k].chance * values[terms[k].row];
}
