#include "match/match.h"

#include "match/carrier.h"

enum {
	FUNCTIONS_PER_TASK = 32
};

/* One step, for every old routine that is in the profile and has a partner. */
struct tour {
	struct carrier *carrier;
	int (*visit)(struct carrier *carrier, struct worker *worker, uint32_t head);
};

static int visit_routines(void *context, size_t task, unsigned worker)
{
	const struct tour *tour = context;
	struct carrier *carrier = tour->carrier;
	size_t end = MIN((task + 1) * FUNCTIONS_PER_TASK, carrier->ledger.binary->functions.count);

	for (uint32_t head = (uint32_t)(task * FUNCTIONS_PER_TASK); head < end; head++)
		if (carrier->pairing.partners[OLD][head] != FUNCTION_NONE &&
		    carrier->ledger.accounts[head].is_listed &&
		    tour->visit(carrier, &carrier->workers[worker], head) < 0)
			return -ENOMEM;
	return 0;
}

static int make_tour(struct tour tour)
{
	return parallel_for(
		howmany(tour.carrier->ledger.binary->functions.count, FUNCTIONS_PER_TASK),
		visit_routines, &tour);
}

static int compare_routine(struct carrier *carrier, struct worker *worker, uint32_t head)
{
	(void)worker;
	return copy_find_twins(carrier, head);
}

static int carry_routine(struct carrier *carrier, struct worker *worker, uint32_t head)
{
	if (!carrier_is_copied(carrier, head))
		return rebuild_pair(worker, head, &carrier->matched_shares[head]);
	copy_routine(worker, head);
	return 0;
}

static int open_carrier(struct carrier *carrier, const struct profile *profile,
			const struct binary *old, const struct binary *new)
{
	size_t count = old->functions.count + 1;

	carrier_foreach (worker, carrier)
		worker->carrier = carrier;
	carrier->twins = reallocarray(NULL, count, sizeof(*carrier->twins));
	carrier->matched_shares = calloc(count, sizeof(*carrier->matched_shares));
	if (!carrier->twins || !carrier->matched_shares ||
	    ledger_open(&carrier->ledger, profile, old) < 0)
		return -ENOMEM;
	memset(carrier->twins, 0xff, count * sizeof(*carrier->twins)); /* FUNCTION_NONE */
	carrier->pairing =
		(struct pairing){ .binaries = { old, new }, .weights = carrier->ledger.weights };
	return pairing_make(&carrier->pairing);
}

static void close_carrier(struct carrier *carrier)
{
	carrier_foreach (worker, carrier) {
		free(worker->memo);
		graph_free(&worker->graphs[OLD]);
		graph_free(&worker->graphs[NEW]);
		vec_free(&worker->edges);
		vec_free(&worker->outcomes);
	}
	pairing_free(&carrier->pairing);
	ledger_close(&carrier->ledger);
	free(carrier->twins);
	free(carrier->matched_shares);
	free(carrier);
}

static int assemble(struct carrier *carrier, struct profile *out)
{
	const struct binary *binary = carrier->pairing.binaries[NEW];
	double *executed_bytes = calloc(binary->functions.count + 1, sizeof(*executed_bytes));
	struct edge_list lists[PARALLEL_MAX_WORKERS];
	int ret = 0;

	if (!executed_bytes)
		return -ENOMEM;
	carrier_foreach (worker, carrier) {
		vec_foreach (outcome, &worker->outcomes)
			executed_bytes[outcome->function] += outcome->executed_bytes;
		ret = worker->is_out_of_memory ? -ENOMEM : ret;
		lists[worker - carrier->workers] = worker->edges;
		worker->edges = (struct edge_list){ 0 };
	}
	out->kind = carrier->ledger.kind;
	if (profile_assemble(out, binary, lists, PARALLEL_MAX_WORKERS) < 0)
		ret = -ENOMEM;
	vec_foreach (entry, &out->functions)
		entry->executed_bytes = executed_bytes[profile_function_index(entry)];
	free(executed_bytes);
	return ret;
}

static int carry(struct carrier *carrier, const struct profile *profile, struct profile *out,
		 struct match_report *report)
{
	ptrdiff_t newcomers, dropped;

	if (make_tour((struct tour){ carrier, compare_routine }) < 0 ||
	    make_tour((struct tour){ carrier, carry_routine }) < 0)
		return -ENOMEM;
	newcomers = newcomers_rebuild(carrier);
	if (newcomers < 0 || entries_settle(carrier) < 0 || assemble(carrier, out) < 0)
		return -ENOMEM;
	dropped = copy_accesses(carrier, profile, out);
	if (dropped < 0)
		return -ENOMEM;
	profile_sort_accesses(out);
	*report = (struct match_report){ .new_functions = (size_t)newcomers,
					 .dropped_accesses = (size_t)dropped };
	report_weigh(carrier, report);
	return 0;
}

int match_carry(const struct profile *profile, const struct binary *old, const struct binary *new,
		struct profile *out, struct match_report *report)
{
	struct carrier *carrier = calloc(1, sizeof(*carrier));
	int ret;

	if (!carrier)
		return -ENOMEM;
	ret = open_carrier(carrier, profile, old, new);
	if (ret == 0)
		ret = carry(carrier, profile, out, report);
	if (ret < 0)
		profile_free(out);
	close_carrier(carrier);
	return ret;
}
