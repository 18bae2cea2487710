/* entries.c - settles the difference between a function's old calls and those that it gets now.
 *
 * Calls that were inlined take their share of its counts with them. Others were lost only with
 * their callers' profiles, and still happen.
 */
#include "match/context.h"

struct balance {
	uint64_t expected, inlined; /* the sums of the outcomes */
	uint64_t entered;	    /* by the edges that are written */
	double lost_share;	    /* of a head: how much of the routine's counts has moved out */
};

static void count_entries(const struct match_context *match, struct balance *balances, size_t count)
{
	for (size_t i = 0; i < count; i++)
		balances[i].entered = 0;
	worker_foreach (worker, match) {
		vec_foreach (edge, &worker->edges) {
			uint32_t callee = edge->to.function;

			if (callee != PLACE_EXTERNAL && !edge->to.offset)
				balances[callee].entered =
					count_add(balances[callee].entered, edge->count);
		}
	}
}

/* A caller may have inlined only some of its calls, so those that are still seen stay. Returns
 * whether any are gone. */
static bool deduct_inlined(struct balance *balance)
{
	uint64_t left = balance->expected - MIN(balance->inlined, balance->expected);

	left = MAX(left, balance->entered);
	if (left >= balance->expected)
		return false;
	balance->lost_share = 1 - (double)left / (double)balance->expected;
	balance->expected = left;
	return true;
}

static double kept_share(const struct match_worker *worker, const struct balance *balances,
			 uint32_t function)
{
	return 1 - balances[routine_of(worker->match->pairing.binaries[NEW], function)].lost_share;
}

static void shrink(struct match_worker *worker, const struct balance *balances)
{
	size_t count = 0;

	vec_foreach (edge, &worker->edges) {
		bool is_from_outside = edge->from.function == PLACE_EXTERNAL;
		double share =
			kept_share(worker, balances,
				   is_from_outside ? edge->to.function : edge->from.function);

		if (share < 1 && (!is_from_outside || edge->to.offset)) {
			edge->count = count_round(share * (double)edge->count);
			edge->mispreds = count_round(share * (double)edge->mispreds);
			if (!edge->count)
				continue;
		}
		worker->edges.items[count++] = *edge;
	}
	worker->edges.count = count;
	vec_foreach (outcome, &worker->outcomes)
		outcome->executed_bytes *= kept_share(worker, balances, outcome->function);
}

/* llvm-bolt takes a function's count from the edges into it. Where most of them are lost, one from
 * outside stands in for them, or the function would look cold. */
static void restore(struct match_worker *worker, uint32_t function, const struct balance *balance)
{
	if (2 * balance->entered < balance->expected)
		worker_add_edge(worker,
				(struct edge){ .from = { PLACE_EXTERNAL, 0 },
					       .to = { function, 0 },
					       .count = balance->expected - balance->entered });
}

int entries_settle(struct match_context *match)
{
	size_t count = match->pairing.binaries[NEW]->functions.count;
	struct balance *balances = calloc(count + 1, sizeof(*balances));
	bool has_inlined = false;

	if (!balances)
		return -ENOMEM;
	worker_foreach (worker, match) {
		vec_foreach (outcome, &worker->outcomes) {
			struct balance *balance = &balances[outcome->function];

			balance->expected =
				count_add(balance->expected, count_round(outcome->entries));
			balance->inlined =
				count_add(balance->inlined, count_round(outcome->inlined));
		}
	}
	count_entries(match, balances, count);
	for (size_t i = 0; i < count; i++)
		has_inlined |= deduct_inlined(&balances[i]);
	if (has_inlined) {
		worker_foreach (worker, match)
			shrink(worker, balances);
		count_entries(match, balances, count);
	}
	for (uint32_t i = 0; i < count; i++)
		restore(match->workers, i, &balances[i]);
	free(balances);
	return 0;
}
