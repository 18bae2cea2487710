#include "match/match.h"

#include "match/context.h"
#include "match/pair.h"

/* One step, for every old routine that is in the profile and has a partner. */
struct step {
	struct match_context *match;
	int (*visit)(struct match_context *match, struct match_worker *worker, uint32_t head);
	VEC(struct sort_pair) heads; /* by size */
};

/* The largest go first: an interpreter's loop may take as long as all the rest. */
static int visit_routine(void *context, size_t task, unsigned worker)
{
	const struct step *step = context;
	uint32_t head = (uint32_t)step->heads.items[step->heads.count - 1 - task].value;

	return step->visit(step->match, &step->match->workers[worker], head) < 0 ? -ENOMEM : 0;
}

static int run_step(struct step step)
{
	const struct match_context *match = step.match;
	const struct binary *old = match->old_profile.binary;
	int ret = -ENOMEM;

	for (uint32_t head = 0; head < old->functions.count; head++)
		if (match->pairing.partners[OLD][head] != FUNCTION_NONE &&
		    match->old_profile.functions[head].is_listed &&
		    vec_push(&step.heads, (struct sort_pair){ routine_bytes(old, head), head }) < 0)
			goto out;
	if (sort_pairs(step.heads.items, step.heads.count) == 0)
		ret = parallel_for(step.heads.count, visit_routine, &step);
out:
	vec_free(&step.heads);
	return ret;
}

static int compare_routine(struct match_context *match, struct match_worker *worker UNUSED,
			   uint32_t head)
{
	return copy_find_twins(match, head);
}

static int carry_routine(struct match_context *match, struct match_worker *worker, uint32_t head)
{
	if (!is_copied(match, head))
		return rebuild_pair(worker, head, &match->likenesses[head]);
	copy_routine(worker, head);
	return 0;
}

static int open_context(struct match_context *match, const struct profile *profile,
			const struct binary *old, const struct binary *new)
{
	size_t count = old->functions.count + 1;

	worker_foreach (worker, match)
		worker->match = match;
	match->twins = reallocarray(NULL, count, sizeof(*match->twins));
	match->likenesses = calloc(count, sizeof(*match->likenesses));
	if (!match->twins || !match->likenesses ||
	    old_profile_open(&match->old_profile, profile, old) < 0)
		return -ENOMEM;
	memset(match->twins, 0xff, count * sizeof(*match->twins)); /* FUNCTION_NONE */
	match->pairing =
		(struct pairing){ .binaries = { old, new }, .weights = match->old_profile.weights };
	return pair_routines(&match->pairing);
}

static void close_context(struct match_context *match)
{
	worker_foreach (worker, match) {
		free(worker->memo);
		graph_free(&worker->graphs[OLD]);
		graph_free(&worker->graphs[NEW]);
		solver_free(&worker->solver);
		vec_free(&worker->edges);
		vec_free(&worker->outcomes);
	}
	pairing_free(&match->pairing);
	old_profile_close(&match->old_profile);
	free(match->twins);
	free(match->likenesses);
	free(match);
}

static int assemble(struct match_context *match, struct profile *out)
{
	const struct binary *binary = match->pairing.binaries[NEW];
	double *executed_bytes = calloc(binary->functions.count + 1, sizeof(*executed_bytes));
	struct edge_list lists[PARALLEL_MAX_WORKERS];
	int ret = 0;

	if (!executed_bytes)
		return -ENOMEM;
	worker_foreach (worker, match) {
		vec_foreach (outcome, &worker->outcomes)
			executed_bytes[outcome->function] += outcome->executed_bytes;
		ret = worker->is_out_of_memory ? -ENOMEM : ret;
		lists[worker - match->workers] = worker->edges;
		worker->edges = (struct edge_list){ 0 };
	}
	out->kind = match->old_profile.kind;
	if (profile_assemble(out, binary, lists, PARALLEL_MAX_WORKERS, executed_bytes) < 0)
		ret = -ENOMEM;
	free(executed_bytes);
	return ret;
}

static int carry(struct match_context *match, const struct profile *profile, struct profile *out,
		 struct match_report *report)
{
	ptrdiff_t new_functions, dropped;

	if (run_step((struct step){ .match = match, .visit = compare_routine }) < 0 ||
	    run_step((struct step){ .match = match, .visit = carry_routine }) < 0)
		return -ENOMEM;
	new_functions = rebuild_new_functions(match);
	if (new_functions < 0 || entries_settle(match) < 0 || assemble(match, out) < 0)
		return -ENOMEM;
	dropped = copy_accesses(match, profile, out);
	if (dropped < 0)
		return -ENOMEM;
	profile_sort_accesses(out);
	*report = (struct match_report){ .new_functions = (size_t)new_functions,
					 .dropped_accesses = (size_t)dropped };
	report_weigh(match, report);
	return 0;
}

int match_carry(const struct profile *profile, const struct binary *old, const struct binary *new,
		struct profile *out, struct match_report *report)
{
	struct match_context *match = calloc(1, sizeof(*match));
	int ret;

	if (!match)
		return -ENOMEM;
	ret = open_context(match, profile, old, new);
	if (ret < 0)
		goto out;
	ret = carry(match, profile, out, report);
out:
	if (ret < 0)
		profile_free(out);
	close_context(match);
	return ret;
}
