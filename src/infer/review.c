/* review.c - the expected odds of each branch, from its most probable ones.
 *
 * Real branches mostly go one way, and the most probable odds do not reflect that: they follow the
 * noise in the samples of the two sides. A small fitted network weighs those odds against the prior
 * and the outcomes, and against what was seen, and what should have been seen, of the code that
 * lies on each side alone.
 */
#include "infer/inference.h"

/* The solver runs once more with the reviewed odds, to fit the counts. They give way only to loops
 * that must turn more often, and the like. */
#define REVIEWED_PRECISION 5.0

/* What was observed of a block, or of all that it dominates. */
struct sums {
	double seen, expected;
};

struct region {
	uint32_t dominator; /* a row; MARKOV_UNREACHED for a root */
	uint32_t ways_in;   /* without those that close a loop */
	struct sums own, all;
};

static uint32_t common_dominator(const struct region *regions, uint32_t a, uint32_t b)
{
	while (a != b && a != MARKOV_UNREACHED && b != MARKOV_UNREACHED) {
		if (a < b)
			a = regions[a].dominator;
		else
			b = regions[b].dominator;
	}
	return MAX(a, b);
}

static void find_regions(const struct solver *solver, struct region *regions)
{
	const struct markov *markov = &solver->markov;
	const struct flow_block *blocks = solver->graph.blocks.items;

	for (uint32_t i = (uint32_t)markov->rows.count; i--;) {
		if (!regions[i].ways_in)
			regions[i].dominator = MARKOV_UNREACHED;
		flow_edge_foreach (edge, &solver->graph, &blocks[markov->rows.items[i].block]) {
			uint32_t to = markov_target(markov, edge);

			if (to < i)
				regions[to].dominator =
					regions[to].ways_in++
						? common_dominator(regions, regions[to].dominator,
								   i)
						: i;
		}
	}
	vec_foreach (observation, &solver->observations) {
		uint32_t row = markov->row_of[observation->block];
		double count = blocks[observation->block].count;

		/* A callee's samples are shared among its callers. */
		if (row == MARKOV_UNREACHED || observation->others > count || !observation->block)
			continue;
		regions[row].own.seen += observation->seen;
		regions[row].own.expected += observation->exposure * (count + observation->others);
	}
	for (struct region *region = regions; region < regions + markov->rows.count; region++) {
		region->all.seen += region->own.seen;
		region->all.expected += region->own.expected;
		if (region->dominator == MARKOV_UNREACHED)
			continue;
		regions[region->dominator].all.seen += region->all.seen;
		regions[region->dominator].all.expected += region->all.expected;
	}
}

static float scaled(double amount)
{
	return (float)log1p(MIN(amount, 1000)) / 4;
}

static void read_signs(const struct solver *solver, const struct region *regions,
		       const struct flow_edge *edge, float *signs)
{
	uint32_t row = markov_target(&solver->markov, edge);
	double count = solver->graph.blocks.items[edge->from].count;
	double chance = count > 0 ? MAX(edge->count / count, 1e-4) : 0.5, brought;
	const struct edge_odds *odds = &solver->odds[edge - solver->graph.edges.items];
	const struct edge_odds *other = edge[0].from == edge[-1].from ? odds - 1 : odds + 1;
	const struct region *to;

	signs[0] = (float)log(chance) / 4;
	signs[1] = (float)chance;
	signs[8] = logf(1 + (float)odds->seen) / 2;
	signs[9] = (float)(odds->seen / (odds->seen + other->seen + 1));
	if (row == MARKOV_UNREACHED)
		return;
	to = &regions[row];
	brought = edge->count / (solver->graph.blocks.items[edge->to].count + 1e-100);
	signs[2] = (float)brought;
	signs[3] = scaled(to->own.seen);
	signs[4] = scaled(to->own.expected * brought / chance);
	if (to->ways_in > 1 || row >= solver->markov.row_of[edge->from])
		return;
	signs[5] = 1;
	signs[6] = scaled(to->all.seen);
	signs[7] = scaled(to->all.expected / chance);
}

int review_signs(const struct solver *solver, float *signs)
{
	struct region *regions = calloc(solver->markov.rows.count, sizeof(*regions));

	if (!regions)
		return -ENOMEM;
	find_regions(solver, regions);
	vec_foreach (row, &solver->markov.rows) {
		const struct flow_block *block = &solver->graph.blocks.items[row->block];

		for (size_t i = block->first_edge;
		     block->edge_count == 2 && i < block->first_edge + 2; i++)
			read_signs(solver, regions, &solver->graph.edges.items[i],
				   signs + i * SIGN_COUNT);
	}
	free(regions);
	return 0;
}

void review_inputs(const struct solver *solver, double layout, const float *signs, size_t edge,
		   size_t other, float inputs[REVIEW_INPUTS])
{
	const struct flow_block *block =
		&solver->graph.blocks.items[solver->graph.edges.items[edge].from];

	memcpy(inputs, signs + edge * SIGN_COUNT, SIGN_COUNT * sizeof(*signs));
	memcpy(inputs + SIGN_COUNT, signs + other * SIGN_COUNT, SIGN_COUNT * sizeof(*signs));
	inputs[2 * SIGN_COUNT] = (float)(solver->odds[edge].prior - solver->odds[other].prior) / 4;
	inputs[2 * SIGN_COUNT + 1] = scaled(4 * block->count);
	inputs[2 * SIGN_COUNT + 2] = edge < other ? 1 : -1; /* the first is the one that is taken */
	inputs[2 * SIGN_COUNT + 3] = (float)layout;
}

static double score_of(const float inputs[REVIEW_INPUTS])
{
	float score = 0;

	for (int i = 0; i < REVIEW_INPUTS; i++)
		score += model.review_direct[i] * inputs[i];
	for (int unit = 0; unit < REVIEW_UNITS; unit++) {
		const float *weights = model.review[unit];
		float sum = weights[REVIEW_INPUTS];

		for (int i = 0; i < REVIEW_INPUTS; i++)
			sum += weights[i] * inputs[i];
		score += weights[REVIEW_INPUTS + 1] * tanhf(sum);
	}
	return score;
}

int review_odds(struct solver *solver, double layout)
{
	float *signs = calloc(solver->graph.edges.count, SIGN_COUNT * sizeof(*signs));

	if (!signs || review_signs(solver, signs) < 0) {
		free(signs);
		return -ENOMEM;
	}
	vec_foreach (row, &solver->markov.rows) {
		const struct flow_block *block = &solver->graph.blocks.items[row->block];
		float inputs[2][REVIEW_INPUTS];

		if (block->edge_count != 2 || (block->flags & FLOW_HAS_NO_CODE))
			continue;
		for (size_t way = 0; way < 2; way++)
			review_inputs(solver, layout, signs, block->first_edge + way,
				      block->first_edge + !way, inputs[way]);
		for (size_t way = 0; way < 2; way++) {
			struct edge_odds *odds = &solver->odds[block->first_edge + way];

			odds->prior = odds->score = score_of(inputs[way]);
			odds->precision = REVIEWED_PRECISION;
		}
	}
	free(signs);
	return 0;
}
