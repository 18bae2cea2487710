#include "infer/solver.h"

#include <lbfgs.h>

/* Keeps logarithms and quotients finite. */
#define TINY 1e-100
#define MAX_EXPONENT 200.0

/* What observations typically add to the precision of a score. */
#define USUAL_STIFFNESS 0.5
/* The search ends once the gradient is this small beside the unknowns. */
#define TOLERANCE 0.003
#define MAX_ITERATIONS 200

/* The unknowns are the logarithm of the arrivals at each root, and then the score of each edge that
 * has an alternative, in units of its prior's deviation so that all are about equally stiff. */
struct search {
	struct solver *solver;
	double *chances;	 /* by edge */
	double *counts, *values; /* by row */
	double *unknowns;
	double *units; /* by unknown */
	int unknown_count;
};

int solver_prepare(struct solver *solver)
{
	uint64_t *needed = bitmap_new(solver->graph.blocks.count);
	int ret = -ENOMEM;

	solver->odds = calloc(solver->graph.edges.count, sizeof(*solver->odds));
	if (!needed || !solver->odds)
		goto out;
	for (size_t i = 0; i < solver->graph.edges.count; i++)
		solver->odds[i].precision = 1;
	vec_foreach (observation, &solver->observations)
		if (observation->seen > 0)
			bitmap_add(needed, observation->block);
	if (flow_graph_cut_endless_loops(&solver->graph, needed) < 0)
		goto out;
	ret = markov_prepare(&solver->markov, &solver->graph, needed);
out:
	free(needed);
	return ret;
}

void solver_free(struct solver *solver)
{
	flow_graph_free(&solver->graph);
	markov_free(&solver->markov);
	free(solver->odds);
	solver->odds = NULL;
	vec_free(&solver->observations);
}

static struct flow_block *block_of(const struct solver *solver, const struct markov_row *row)
{
	return &solver->graph.blocks.items[row->block];
}

static double bounded_exp(double exponent)
{
	return exp(MAX(MIN(exponent, MAX_EXPONENT), -MAX_EXPONENT));
}

static void set_chances(const struct search *search, const struct flow_block *block)
{
	const struct edge_odds *odds = search->solver->odds + block->first_edge;
	double *chances = search->chances + block->first_edge, sum = 0;

	for (uint32_t i = 0; i < block->edge_count; i++) {
		chances[i] = i ? bounded_exp(odds[i].score - odds[0].score) : 1;
		sum += chances[i];
	}
	for (uint32_t i = 0; i < block->edge_count; i++)
		chances[i] /= sum;
}

static void count_blocks(const struct search *search, const double *unknowns)
{
	struct solver *solver = search->solver;
	size_t at = 0;

	vec_foreach (row, &solver->markov.rows) {
		struct flow_block *block = block_of(solver, row);

		block->arrivals = 0;
		if (row->is_root) {
			block->arrivals = bounded_exp(unknowns[at] * search->units[at]);
			at++;
		}
		search->counts[row - solver->markov.rows.items] = block->arrivals;
		for (uint32_t i = 0; block->edge_count > 1 && i < block->edge_count; i++, at++)
			solver->odds[block->first_edge + i].score =
				unknowns[at] * search->units[at];
		set_chances(search, block);
	}
	markov_set_chances(&solver->markov, search->chances);
	markov_count(&solver->markov, search->counts);
}

/* Minus the logarithm of the observation's likelihood, but for a constant; and its derivative. */
static double misfit(const struct observation *observation, double count, double *slope)
{
	double seen = observation->seen, shape = observation->shape, pull = observation->max_pull;
	double mean = observation->exposure * (count + observation->others) + TINY;
	double floor = shape * (seen - pull) / (shape + pull), near = MAX(mean, floor);
	double sum;

	if (seen == 0) {
		*slope = observation->exposure * shape / (mean + shape);
		return shape * log1p(mean / shape);
	}
	*slope = observation->exposure * shape * (near - seen) / (near + shape) / mean;
	sum = shape * log1p(near / shape) + seen * log1p(shape / near);
	return mean < floor ? sum + pull * log(floor / mean) : sum;
}

static double value_of(const struct search *search, const struct flow_edge *edge)
{
	uint32_t row = markov_target(&search->solver->markov, edge);

	return row == MARKOV_UNREACHED ? 0 : search->values[row];
}

/* Writes the slope for each of the block's edges, and returns how badly their odds suit their
 * priors and what was seen of them. */
static double weigh_edges(const struct search *search, const struct flow_block *block, double count,
			  double *slopes)
{
	const struct flow_edge *edges = search->solver->graph.edges.items + block->first_edge;
	const struct edge_odds *odds = search->solver->odds + block->first_edge;
	const double *chances = search->chances + block->first_edge;
	double mean = 0, sum = 0, seen = 0;

	for (uint32_t i = 0; i < block->edge_count; i++) {
		mean += chances[i] * value_of(search, &edges[i]);
		seen += odds[i].seen;
	}
	for (uint32_t i = 0; i < block->edge_count; i++) {
		double distance = odds[i].score - odds[i].prior;

		slopes[i] = count * chances[i] * (value_of(search, &edges[i]) - mean) +
			    odds[i].precision * distance + seen * chances[i] - odds[i].seen;
		if (odds[i].seen > 0)
			sum -= odds[i].seen * log(chances[i]);
		sum += odds[i].precision * distance * distance / 2;
	}
	return sum;
}

static double evaluate(void *context, const double *unknowns, double *slopes, int count,
		       double step)
{
	const struct search *search = context;
	const struct solver *solver = search->solver;
	const struct markov *markov = &solver->markov;
	double sum = 0, *next = slopes;

	(void)step;
	count_blocks(search, unknowns);
	memset(search->values, 0, markov->rows.count * sizeof(*search->values));
	vec_foreach (observation, &solver->observations) {
		uint32_t row = markov->row_of[observation->block];
		double slope;

		if (row == MARKOV_UNREACHED)
			continue;
		sum += misfit(observation, search->counts[row], &slope);
		search->values[row] += slope;
	}
	markov_value(markov, search->values);
	for (size_t i = 0; i < markov->rows.count; i++) {
		const struct flow_block *block = block_of(solver, &markov->rows.items[i]);

		if (markov->rows.items[i].is_root)
			*next++ = block->arrivals * search->values[i];
		if (block->edge_count < 2)
			continue;
		sum += weigh_edges(search, block, search->counts[i], next);
		next += block->edge_count;
	}
	for (int i = 0; i < count; i++)
		slopes[i] *= search->units[i];
	return sum;
}

static void add_unknown(struct search *search, double value, double unit)
{
	search->units[search->unknown_count] = unit;
	search->unknowns[search->unknown_count++] = value / unit;
}

/* A root that has no arrivals yet starts with @arrivals. */
static void list_unknowns(struct search *search, double arrivals)
{
	const struct solver *solver = search->solver;

	search->unknown_count = 0;
	vec_foreach (row, &solver->markov.rows) {
		const struct flow_block *block = block_of(solver, row);
		const struct edge_odds *odds = solver->odds + block->first_edge;

		if (row->is_root)
			add_unknown(search, log(block->arrivals > 0 ? block->arrivals : arrivals),
				    1);
		for (uint32_t i = 0; block->edge_count > 1 && i < block->edge_count; i++)
			add_unknown(
				search, odds[i].score,
				1 / sqrt(odds[i].precision + USUAL_STIFFNESS + odds[i].seen / 4));
	}
}

/* Scales the arrivals so that as much is expected as was seen. */
static void guess_arrivals(struct search *search)
{
	const struct solver *solver = search->solver;
	double seen = TINY, expected = TINY;

	list_unknowns(search, 1);
	count_blocks(search, search->unknowns);
	vec_foreach (observation, &solver->observations) {
		uint32_t row = solver->markov.row_of[observation->block];

		seen += observation->seen;
		if (row != MARKOV_UNREACHED)
			expected += observation->exposure * search->counts[row];
	}
	vec_foreach (block, &solver->graph.blocks)
		block->arrivals *= seen / expected;
}

static void store_counts(const struct search *search)
{
	struct solver *solver = search->solver;

	count_blocks(search, search->unknowns);
	for (size_t i = 0; i < solver->markov.rows.count; i++) {
		struct flow_block *block = block_of(solver, &solver->markov.rows.items[i]);

		block->count = search->counts[i];
		flow_edge_foreach (edge, &solver->graph, block)
			edge->count =
				block->count * search->chances[edge - solver->graph.edges.items];
	}
}

int solver_run(struct solver *solver)
{
	size_t edges = solver->graph.edges.count, rows = solver->markov.rows.count;
	struct search search = { .solver = solver,
				 .chances = calloc(3 * edges + 4 * rows, sizeof(double)) };
	lbfgs_parameter_t settings;
	int status;

	if (!search.chances)
		return -ENOMEM;
	search.counts = search.chances + edges;
	search.values = search.counts + rows;
	search.unknowns = search.values + rows;
	search.units = search.unknowns + edges + rows;
	if (solver->graph.blocks.items->arrivals == 0)
		guess_arrivals(&search);
	list_unknowns(&search, 1);
	lbfgs_parameter_init(&settings);
	settings.max_iterations = MAX_ITERATIONS;
	settings.epsilon = TOLERANCE;
	settings.linesearch = LBFGS_LINESEARCH_BACKTRACKING_WOLFE;
	/* However else the search ends, it leaves the best point that it has found. */
	status = lbfgs(search.unknown_count, search.unknowns, NULL, evaluate, NULL, &search,
		       &settings);
	store_counts(&search);
	free(search.chances);
	return status == LBFGSERR_OUTOFMEMORY ? -ENOMEM : 0;
}
