/* new_functions.c - routines that the carried profile calls, but that had no profile of their own.
 *
 * They are new, or were inlined in the old build. Either way their callers' old selves are where
 * their code may be found. Their own calls may reveal more of them, so they come in waves.
 */
#include "match/context.h"

enum {
	MAX_WAVES = 4,
	MAX_DONORS = 4,
};

struct new_function {
	uint32_t head;
	uint64_t entries;
	/* The old routines behind its busiest callers, the busiest first. */
	uint32_t donors[MAX_DONORS];
	uint64_t donor_counts[MAX_DONORS];
	size_t donor_count;
};

struct discovery {
	struct match_context *match;
	VEC(struct new_function) new_functions;
	size_t settled; /* how many of them the earlier waves brought */
	/* By new function: IS_PROFILED, its index among the new_functions plus one, or 0. */
	uint32_t *numbers;
	size_t edges_seen[PARALLEL_MAX_WORKERS];
};

#define IS_PROFILED UINT32_MAX

static void offer_donor(struct new_function *new_function, uint32_t donor, uint64_t count)
{
	size_t at = 0;

	while (at < new_function->donor_count && new_function->donors[at] != donor)
		at++;
	if (at == new_function->donor_count && at < MAX_DONORS)
		new_function->donor_count++;
	at = MIN(at, MAX_DONORS - 1);
	/* Ties go by index, so that the order in which threads wrote the edges does not matter. */
	for (size_t i = at + 1; i--;) {
		if (count < new_function->donor_counts[i] ||
		    (count == new_function->donor_counts[i] && donor >= new_function->donors[i]))
			break;
		if (i < at) {
			new_function->donors[i + 1] = new_function->donors[i];
			new_function->donor_counts[i + 1] = new_function->donor_counts[i];
		}
		new_function->donors[i] = donor;
		new_function->donor_counts[i] = count;
	}
}

static void offer_caller(const struct discovery *discovery, struct new_function *new_function,
			 const struct edge *call)
{
	const struct pairing *pairing = &discovery->match->pairing;
	uint32_t caller = routine_of(pairing->binaries[NEW], call->from.function);
	uint32_t number = discovery->numbers[caller];

	if (number == IS_PROFILED) {
		offer_donor(new_function, pairing->partners[NEW][caller], call->count);
	} else if (number && number <= discovery->settled) {
		const struct new_function *earlier = &discovery->new_functions.items[number - 1];

		for (size_t i = 0; i < earlier->donor_count; i++)
			offer_donor(new_function, earlier->donors[i], call->count);
	}
}

static int take_call(struct discovery *discovery, const struct edge *call)
{
	const struct binary *binary = discovery->match->pairing.binaries[NEW];
	uint32_t callee = call->to.function, *number;
	struct new_function *new_function;

	if (callee == PLACE_EXTERNAL || call->from.function == PLACE_EXTERNAL || call->to.offset ||
	    !call->count)
		return 0;
	number = &discovery->numbers[callee];
	if (*number == IS_PROFILED || (*number && *number <= discovery->settled) ||
	    routine_of(binary, callee) != callee ||
	    function_is_plt(&binary->functions.items[callee]))
		return 0;
	if (!*number) {
		if (vec_push(&discovery->new_functions, (struct new_function){ .head = callee }) <
		    0)
			return -ENOMEM;
		*number = (uint32_t)discovery->new_functions.count;
	}
	new_function = &discovery->new_functions.items[*number - 1];
	new_function->entries = count_add(new_function->entries, call->count);
	offer_caller(discovery, new_function, call);
	return 0;
}

static int rebuild_one(void *context, size_t index, unsigned worker)
{
	struct discovery *discovery = context;
	const struct new_function *new_function =
		&discovery->new_functions.items[discovery->settled + index];

	return rebuild_new_function(&discovery->match->workers[worker], new_function->head,
				    (double)new_function->entries, new_function->donors,
				    new_function->donor_count);
}

static int run_wave(struct discovery *discovery)
{
	discovery->settled = discovery->new_functions.count;
	for (size_t i = 0; i < PARALLEL_MAX_WORKERS; i++) {
		const struct edge_list *edges = &discovery->match->workers[i].edges;

		for (size_t *seen = &discovery->edges_seen[i]; *seen < edges->count; ++*seen)
			if (take_call(discovery, &edges->items[*seen]) < 0)
				return -ENOMEM;
	}
	return parallel_for(discovery->new_functions.count - discovery->settled, rebuild_one,
			    discovery);
}

ptrdiff_t rebuild_new_functions(struct match_context *match)
{
	size_t count = match->pairing.binaries[NEW]->functions.count;
	struct discovery discovery = { .match = match,
				       .numbers = calloc(count + 1, sizeof(*discovery.numbers)) };
	int ret = 0;

	if (!discovery.numbers)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		uint32_t old = match->pairing.partners[NEW][i];

		if (old != FUNCTION_NONE && old_profile_saw(&match->old_profile, old))
			discovery.numbers[i] = IS_PROFILED;
	}
	for (int wave = 0; ret == 0 && wave < MAX_WAVES; wave++)
		ret = run_wave(&discovery);
	count = discovery.new_functions.count;
	vec_free(&discovery.new_functions);
	free(discovery.numbers);
	return ret < 0 ? ret : (ptrdiff_t)count;
}
