/* newcomers.c - routines that the carried profile calls, but that had no profile of their own.
 *
 * They are new, or were inlined in the old build. Either way their callers' old selves are where
 * their code may be found. Their own calls may reveal more of them, so they come in waves.
 */
#include "match/carrier.h"

enum {
	MAX_WAVES = 4,
	MAX_DONORS = 4,
};

struct newcomer {
	uint32_t head;
	uint64_t entries;
	/* The old routines behind its busiest callers, the busiest first. */
	uint32_t donors[MAX_DONORS];
	uint64_t donor_counts[MAX_DONORS];
	size_t donor_count;
};

struct arrival {
	struct carrier *carrier;
	VEC(struct newcomer) newcomers;
	size_t settled; /* how many of them the earlier waves brought */
	/* By new function: IS_PROFILED, its index among the newcomers plus one, or 0. */
	uint32_t *numbers;
	size_t edges_seen[PARALLEL_MAX_WORKERS];
};

#define IS_PROFILED UINT32_MAX

static void offer_donor(struct newcomer *newcomer, uint32_t donor, uint64_t count)
{
	size_t at = 0;

	while (at < newcomer->donor_count && newcomer->donors[at] != donor)
		at++;
	if (at == newcomer->donor_count && at < MAX_DONORS)
		newcomer->donor_count++;
	at = MIN(at, MAX_DONORS - 1);
	/* Ties go by index, so that the order in which threads wrote the edges does not matter. */
	for (size_t i = at + 1; i--;) {
		if (count < newcomer->donor_counts[i] ||
		    (count == newcomer->donor_counts[i] && donor >= newcomer->donors[i]))
			break;
		if (i < at) {
			newcomer->donors[i + 1] = newcomer->donors[i];
			newcomer->donor_counts[i + 1] = newcomer->donor_counts[i];
		}
		newcomer->donors[i] = donor;
		newcomer->donor_counts[i] = count;
	}
}

static void offer_caller(const struct arrival *arrival, struct newcomer *newcomer,
			 const struct edge *call)
{
	const struct pairing *pairing = &arrival->carrier->pairing;
	uint32_t caller = routine_of(pairing->binaries[NEW], call->from.function);
	uint32_t number = arrival->numbers[caller];

	if (number == IS_PROFILED) {
		offer_donor(newcomer, pairing->partners[NEW][caller], call->count);
	} else if (number && number <= arrival->settled) {
		const struct newcomer *earlier = &arrival->newcomers.items[number - 1];

		for (size_t i = 0; i < earlier->donor_count; i++)
			offer_donor(newcomer, earlier->donors[i], call->count);
	}
}

static int take_call(struct arrival *arrival, const struct edge *call)
{
	const struct binary *binary = arrival->carrier->pairing.binaries[NEW];
	uint32_t callee = call->to.function, *number;
	struct newcomer *newcomer;

	if (callee == PLACE_EXTERNAL || call->from.function == PLACE_EXTERNAL || call->to.offset ||
	    !call->count)
		return 0;
	number = &arrival->numbers[callee];
	if (*number == IS_PROFILED || (*number && *number <= arrival->settled) ||
	    routine_of(binary, callee) != callee ||
	    function_is_plt(&binary->functions.items[callee]))
		return 0;
	if (!*number) {
		if (vec_push(&arrival->newcomers, (struct newcomer){ .head = callee }) < 0)
			return -ENOMEM;
		*number = (uint32_t)arrival->newcomers.count;
	}
	newcomer = &arrival->newcomers.items[*number - 1];
	newcomer->entries = count_add(newcomer->entries, call->count);
	offer_caller(arrival, newcomer, call);
	return 0;
}

static int rebuild_one(void *context, size_t index, unsigned worker)
{
	struct arrival *arrival = context;
	const struct newcomer *newcomer = &arrival->newcomers.items[arrival->settled + index];

	return rebuild_newcomer(&arrival->carrier->workers[worker], newcomer->head,
				(double)newcomer->entries, newcomer->donors, newcomer->donor_count);
}

static int run_wave(struct arrival *arrival)
{
	arrival->settled = arrival->newcomers.count;
	for (size_t i = 0; i < PARALLEL_MAX_WORKERS; i++) {
		const struct edge_list *edges = &arrival->carrier->workers[i].edges;

		for (size_t *seen = &arrival->edges_seen[i]; *seen < edges->count; ++*seen)
			if (take_call(arrival, &edges->items[*seen]) < 0)
				return -ENOMEM;
	}
	return parallel_for(arrival->newcomers.count - arrival->settled, rebuild_one, arrival);
}

ptrdiff_t newcomers_rebuild(struct carrier *carrier)
{
	size_t count = carrier->pairing.binaries[NEW]->functions.count;
	struct arrival arrival = { .carrier = carrier,
				   .numbers = calloc(count + 1, sizeof(*arrival.numbers)) };
	int ret = arrival.numbers ? 0 : -ENOMEM;

	for (size_t i = 0; ret == 0 && i < count; i++) {
		uint32_t old = carrier->pairing.partners[NEW][i];

		if (old != FUNCTION_NONE && ledger_saw(&carrier->ledger, old))
			arrival.numbers[i] = IS_PROFILED;
	}
	for (int wave = 0; ret == 0 && wave < MAX_WAVES; wave++)
		ret = run_wave(&arrival);
	count = arrival.newcomers.count;
	vec_free(&arrival.newcomers);
	free(arrival.numbers);
	return ret < 0 ? ret : (ptrdiff_t)count;
}
