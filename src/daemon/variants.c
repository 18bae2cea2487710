#include "daemon/variants.h"

#include <math.h>

#include "profile/resolve.h"

enum {
	/* Enough to tell 5% of misfits from 4% or 6%. */
	SAMPLE_SIZE = 4096
};

struct assignment {
	struct build *variants;
	size_t count;
	double max_misfit_percent;
	struct store_totals *unfit;
};

/* Picks traces at even steps of the running count, so that shares of the count are kept. */
static int thin_list(const struct trace_list *traces, struct trace_list *sample)
{
	double total = 0, reached = 0;
	uint64_t picks = 0;

	vec_foreach (trace, traces)
		total += (double)trace->count;
	vec_foreach (trace, traces) {
		struct trace picked = *trace;

		reached += (double)trace->count;
		picked.count = (uint64_t)(reached / MAX(total, 1) * SAMPLE_SIZE + 0.5) - picks;
		picked.mispreds = 0;
		picks += picked.count;
		if (picked.count && vec_push(sample, picked) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int thin_set(const struct trace_set *traces, struct trace_set *sample)
{
	vec_foreach (group, traces) {
		struct trace_group *thinned = trace_set_group(sample, &(*group)->key);

		if (!thinned || thin_list(&(*group)->traces, &thinned->traces) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int measure_fit(const struct binary *binary, const struct trace_set *traces, struct fit *sum)
{
	vec_foreach (group, traces) {
		struct resolve_request request = { .binary = binary,
						   .kind = (*group)->key.kind,
						   .traces = &(*group)->traces };
		struct profile profile = { 0 };
		struct fit fit = { 0 };
		int ret = request.kind == TRACE_MEMORY ? 0 : resolve(&request, &profile, &fit);

		profile_free(&profile);
		if (ret < 0)
			return ret;
		fit_add(sum, &fit);
	}
	return 0;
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

		if (variant->binary && measure_fit(variant->binary, traces, &fit) < 0)
			return -ENOMEM;
		/* Another variant's addresses may well lie outside this one's functions. */
		lost = fit.misfits + fit.outside;
		if (fit.outside >= fit.total || lost > least_lost ||
		    fit_misfit_percent(&fit) > assignment->max_misfit_percent)
			continue;
		is_tie = *best && lost == least_lost;
		if (!is_tie || !(*best)->is_wanted)
			*best = variant;
		least_lost = lost;
	}
	return is_tie;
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
	}
	return 0;
}

static int assign_part(void *context, struct store_part *part, struct diag *diag)
{
	const struct assignment *assignment = context;
	struct trace_set sample = { 0 };
	struct build *best = NULL;
	int ret = thin_set(&part->traces, &sample);

	if (ret == 0)
		ret = find_best(assignment, &sample, &best);
	if (ret > 0)
		ret = find_best(assignment, &part->traces, &best);
	trace_set_free(&sample);
	if (ret < 0 || (best && best->is_wanted &&
			add_traces(&best->traces, &part->traces, &best->stored.id) < 0))
		return diag_nomem(diag);
	store_totals_add(best ? &best->shared : assignment->unfit, &part->totals);
	return 0;
}

int variants_assign(struct store *store, const struct store_selection *selection,
		    struct build *variants, size_t count, double max_misfit_percent,
		    struct store_totals *unfit, struct diag *diag)
{
	struct assignment assignment = { variants, count, max_misfit_percent, unfit };

	return store_read_parts(store, selection, STORE_BY_LABELS | STORE_BY_WINDOW, assign_part,
				&assignment, diag);
}
