#include "daemon/query/variants.h"

#include "base/quantity.h"
#include "profile/resolve.h"

enum {
	/* Enough to tell 5% of misfits from 4% or 6%. */
	SAMPLE_SIZE = 4096,
	/* Testing so many by their samples costs about as much as testing their sum in full. */
	FEW_WINDOWS = 8,
	MAY_BE_MIXED = -EDOM,
};

struct assignment {
	struct store *store;
	struct store_selection selection; /* the span at hand */
	struct build *variants;
	size_t count;
	const struct export_options *options;
	struct store_totals unfit;
};

void build_free_traces(struct build *build)
{
	for (size_t group = 0; group <= SHARES_MAX; group++)
		trace_set_free(&build->traces[group]);
}

/* Picks traces at even steps of the running count, so that shares of the count are kept. */
static int sample_list(const struct trace_list *traces, struct trace_list *sample)
{
	double total = 0, reached = 0;
	uint64_t picks = 0;

	vec_foreach (trace, traces)
		total += (double)trace->count;
	vec_foreach (trace, traces) {
		struct trace picked = *trace;

		reached += (double)trace->count;
		picked.count = (uint64_t)(reached / MAX(total, 1) * SAMPLE_SIZE) - picks;
		picked.mispreds = 0;
		picks += picked.count;
		if (picked.count && vec_push(sample, picked) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int sample_set(const struct trace_set *traces, struct trace_set *sample)
{
	vec_foreach (group, traces) {
		struct trace_group *picked = trace_set_group(sample, &(*group)->key);

		if (!picked || sample_list(&(*group)->traces, &picked->traces) < 0)
			return -ENOMEM;
	}
	return 0;
}

static bool is_outside(const struct binary *binary, const struct trace *trace)
{
	return binary_function_at(binary, trace->from) == FUNCTION_NONE &&
	       binary_function_at(binary, trace->branch) == FUNCTION_NONE;
}

static int add_leftovers(const struct resolve_request *request, struct trace_group *leftovers)
{
	const uint8_t *verdict = request->verdicts;

	if (!leftovers)
		return -ENOMEM;
	vec_foreach (trace, request->traces)
		if (((*verdict++ & ~VERDICT_RETURN) || is_outside(request->binary, trace)) &&
		    vec_push(&leftovers->traces, *trace) < 0)
			return -ENOMEM;
	return 0;
}

static int measure_group(const struct binary *binary, const struct trace_group *group,
			 struct fit *sum, struct trace_set *leftovers)
{
	struct resolve_request request = { .binary = binary,
					   .kind = group->key.kind,
					   .traces = &group->traces,
					   .verdicts = malloc(group->traces.count + 1) };
	struct profile profile = { 0 };
	struct fit fit = { 0 };
	int ret;

	if (!request.verdicts)
		return -ENOMEM;
	ret = resolve(&request, &profile, &fit);
	if (ret < 0)
		goto out;
	if (leftovers)
		ret = add_leftovers(&request, trace_set_group(leftovers, &group->key));
out:
	free(request.verdicts);
	profile_free(&profile);
	fit_add(sum, &fit);
	return ret;
}

/* If there is a set for @leftovers, it gets the traces that @binary does not account for. */
static int measure_fit(const struct binary *binary, const struct trace_set *traces, struct fit *sum,
		       struct trace_set *leftovers)
{
	vec_foreach (group, traces)
		if (!trace_kind_is_auxiliary((*group)->key.kind) &&
		    measure_group(binary, *group, sum, leftovers) < 0)
			return -ENOMEM;
	return 0;
}

/* Another variant's addresses may well lie outside this one's functions. */
static double lost_counts(const struct fit *fit)
{
	return fit->misfits + fit->outside;
}

/* Sets *best, to NULL if none fits. 1 if another fits just as well, 0 if not, or -ENOMEM. */
static int find_best(const struct assignment *assignment, const struct trace_set *traces,
		     struct build **best)
{
	double least_lost = INFINITY;
	bool is_tie = false;

	*best = NULL;
	for (size_t i = 0; i < assignment->count; i++) {
		struct build *variant = &assignment->variants[i];
		struct fit fit = { 0 };
		double lost;

		if (variant->binary && measure_fit(variant->binary, traces, &fit, NULL) < 0)
			return -ENOMEM;
		lost = lost_counts(&fit);
		if (fit.outside >= fit.total || lost > least_lost ||
		    fit_misfit_percent(&fit) > assignment->options->max_misfit_percent)
			continue;
		is_tie = *best && lost == least_lost;
		if (!is_tie || !(*best)->is_wanted)
			*best = variant;
		least_lost = lost;
	}
	return is_tie;
}

/* Like find_best(), by a sample unless that leaves a tie. 0 or -ENOMEM. */
static int choose(const struct assignment *assignment, const struct trace_set *traces,
		  struct build **best)
{
	struct trace_set sample = { 0 };
	int ret = sample_set(traces, &sample) < 0 ? -ENOMEM : find_best(assignment, &sample, best);

	trace_set_free(&sample);
	if (ret > 0)
		ret = find_best(assignment, traces, best);
	return MIN(ret, 0);
}

static int add_traces(struct trace_set *sum, const struct trace_set *part, const struct id *id)
{
	vec_foreach (group, part) {
		struct trace_key key = (*group)->key;
		struct trace_group *target;

		key.binary = *id;
		target = trace_set_group(sum, &key);
		if (!target || trace_list_merge(&target->traces, &(*group)->traces) < 0)
			return -ENOMEM;
		cpu_time_add(&target->cpu, &(*group)->cpu);
	}
	return 0;
}

/* The store does not say how a part's batches divide, so its first kind gets them all. */
static void note_kinds(struct build *build, const struct store_part *part)
{
	struct store_totals totals = part->totals;

	vec_foreach (group, &part->traces) {
		if (trace_kind_is_auxiliary((*group)->key.kind))
			continue;
		store_totals_add(&build->shared_kinds[(*group)->key.kind], &totals);
		totals.batches = 0;
	}
}

static int give(struct assignment *assignment, const struct store_part *part, struct build *best,
		struct diag *diag)
{
	size_t group = shares_group_of(&assignment->options->shares, part->labels);

	if (best && best->is_wanted &&
	    add_traces(&best->traces[group], &part->traces, &best->stored.id) < 0)
		return diag_nomem(diag);
	if (best)
		note_kinds(best, part);
	store_totals_add(best ? &best->shared : &assignment->unfit, &part->totals);
	return 0;
}

static int assign_window(void *assignment, struct store_part *part, struct diag *diag)
{
	struct build *best;

	return choose(assignment, &part->traces, &best) < 0 ? diag_nomem(diag)
							    : give(assignment, part, best, diag);
}

/* Many windows at once */

/* 1 if another variant accounts for some of the @leftovers of @best, 0 if none does, or -ENOMEM.
 * @misfits are all those of @best; a sample that is one is not among the leftovers. */
static int rival_explains(const struct assignment *assignment, const struct build *best,
			  const struct trace_set *leftovers, double misfits)
{
	struct fit own = { 0 };

	if (measure_fit(best->binary, leftovers, &own, NULL) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < assignment->count; i++) {
		const struct build *rival = &assignment->variants[i];
		struct fit fit = { 0 };

		if (rival == best || !rival->binary)
			continue;
		if (measure_fit(rival->binary, leftovers, &fit, NULL) < 0)
			return -ENOMEM;
		if (own.misfits < misfits || lost_counts(&fit) < lost_counts(&own))
			return 1;
	}
	return 0;
}

/* 1 if @misfits would be too many for the smallest window of @labels, 0 if not, or an error. */
static int could_spoil_window(const struct assignment *assignment, const char *labels,
			      double misfits, struct diag *diag)
{
	struct store_selection selection = assignment->selection;
	struct store_timeline windows = { 0 };
	int ret;

	selection.labels = *labels ? labels : NULL;
	ret = store_list_windows(assignment->store, &selection, &windows, diag);
	vec_foreach (window, &windows)
		if (100 * misfits > assignment->options->max_misfit_percent * (double)window->count)
			ret = 1;
	vec_free(&windows);
	return ret;
}

/* 1 if a window in the sum @part may belong to another variant than @best, 0 if not, or an error.
 */
static int may_be_mixed(const struct assignment *assignment, const struct store_part *part,
			const struct build *best, struct diag *diag)
{
	struct trace_set leftovers = { 0 };
	struct fit fit = { 0 };
	int ret = measure_fit(best->binary, &part->traces, &fit, &leftovers);

	if (ret < 0)
		goto out;
	ret = rival_explains(assignment, best, &leftovers, fit.misfits);
out:
	trace_set_free(&leftovers);
	if (ret < 0)
		return diag_nomem(diag);
	if (ret > 0 || fit.misfits <= 0)
		return ret;
	return could_spoil_window(assignment, part->labels, fit.misfits, diag);
}

/* Gives a label set's sum to a variant only if no window in it can belong elsewhere. */
static int assign_sum(void *assignment, struct store_part *part, struct diag *diag)
{
	struct build *best;
	int ret = choose(assignment, &part->traces, &best);

	if (ret < 0)
		return diag_nomem(diag);
	ret = best ? may_be_mixed(assignment, part, best, diag) : 1;
	if (ret < 0)
		return ret;
	if (ret > 0)
		return diag_fail(diag, MAY_BE_MIXED, "the windows may differ");
	return give(assignment, part, best, diag);
}

/* Assigns all of the selection or, with MAY_BE_MIXED, none of it. */
static int assign_sums(struct assignment *assignment, struct diag *diag)
{
	struct assignment trial = *assignment;
	int ret;

	trial.variants = calloc(trial.count, sizeof(*trial.variants));
	if (!trial.variants)
		return diag_nomem(diag);
	for (size_t i = 0; i < trial.count; i++) {
		trial.variants[i] = assignment->variants[i];
		memset(trial.variants[i].traces, 0, sizeof(trial.variants[i].traces));
	}
	ret = store_read_parts(trial.store, &trial.selection, STORE_BY_LABELS, assign_sum, &trial,
			       diag);
	for (size_t i = 0; i < trial.count; i++) {
		struct build *variant = &assignment->variants[i], *tried = &trial.variants[i];

		for (size_t group = 0; ret == 0 && group <= SHARES_MAX; group++)
			if (trace_set_absorb(&variant->traces[group], &tried->traces[group]) < 0)
				ret = diag_nomem(diag);
		if (ret == 0) {
			variant->shared = tried->shared;
			memcpy(variant->shared_kinds, tried->shared_kinds,
			       sizeof(tried->shared_kinds));
		}
		build_free_traces(tried);
	}
	free(trial.variants);
	return ret;
}

static int64_t day_of(const struct store_totals *window)
{
	return window->since / DAY_S * DAY_S;
}

/* Assigns the selection, whose windows these are. It is halved only between days: no window lies
 * across that cut even after a roll-up, so the two reads need not see one snapshot. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the logarithm of the number of days */
static int assign_span(struct assignment *assignment, const struct store_totals *windows,
		       size_t count, struct diag *diag)
{
	const struct store_selection whole = assignment->selection;
	int ret = count > FEW_WINDOWS ? assign_sums(assignment, diag) : MAY_BE_MIXED;
	size_t early = 0;
	int64_t cut;

	if (ret != MAY_BE_MIXED)
		return ret;
	if (count <= FEW_WINDOWS || day_of(windows) == day_of(&windows[count - 1]))
		return store_read_parts(assignment->store, &whole,
					STORE_BY_LABELS | STORE_BY_WINDOW, assign_window,
					assignment, diag);
	cut = ((day_of(windows) + day_of(&windows[count - 1])) / DAY_S / 2 + 1) * DAY_S;
	while (windows[early].since < cut)
		early++;
	assignment->selection.until = cut;
	ret = assign_span(assignment, windows, early, diag);
	assignment->selection = whole;
	assignment->selection.since = cut;
	return ret < 0 ? ret : assign_span(assignment, windows + early, count - early, diag);
}

int variants_assign(struct store *store, const struct store_selection *selection,
		    struct build *variants, size_t count, const struct export_options *options,
		    struct store_totals *unfit, struct diag *diag)
{
	struct assignment assignment = { store, *selection, variants, count, options, *unfit };
	struct store_timeline windows = { 0 };
	int ret = store_list_windows(store, selection, &windows, diag);

	if (ret < 0)
		goto out;
	ret = assign_span(&assignment, windows.items, windows.count, diag);
out:
	*unfit = assignment.unfit;
	vec_free(&windows);
	return ret;
}
