#include "export/weights.h"

#include <float.h>

#include "infer/infer.h"
#include "profile/profile.h"
#include "trace/event_name.h"

/* perf's default frequency, and the depth of most branch stacks. */
#define DEFAULT_SAMPLE_S (1 / 4000.0)
#define DEFAULT_STACK_DEPTH 32
/* Rates within these ratios are one. A stack has more or fewer entries in the binary. */
#define SAME_BRANCH_RATE 1.25
#define SAME_SAMPLE_RATE 1.1
/* Samples are summed for inference only if their units are within this ratio. */
#define MAX_POOLED_RATIO 8
/* The builds that are too light to be opened can move a share by this much. */
#define SHARE_TOLERANCE_PERCENT 1.0
/* Keeps a faded weight a normal number. */
#define MAX_HALVINGS 200.0
/* Scaling keeps the sum of a list's counts below this. */
#define MAX_SCALED_TOTAL 1e14
/* Keeps a message short, and the search for distinct names linear. */
#define MAX_EVENTS_LISTED 16

/* Events */

/* Samples that name no event are taken for those of perf's default one. */
static bool measures_time(const char *event)
{
	return !*event || event_name_is_time(event);
}

/* Samples of misses or faults say little about the paths that a program takes. */
static bool shows_paths(const char *event)
{
	return measures_time(event) || event_name_is_instructions(event);
}

/* perf ends an event's name with a colon, which nobody types. */
static bool is_typed_name(const char *event, const char *typed)
{
	return starts_with(event, typed) && strcmp(event + strlen(typed), ":") == 0;
}

/* Rates */

static double rate_of(const struct weights *weights, const struct export_series *series)
{
	if (series->cpu.ns && series->cpu.counts)
		return (double)series->cpu.ns / 1e9 / (double)series->cpu.counts;
	return weights->assumed_rates[series->key.kind];
}

static double unit_of(const struct weights *weights, const struct export_series *series)
{
	if (series->key.kind == TRACE_MEMORY)
		return 1;
	if (series->key.kind == TRACE_OUTCOMES)
		return weights->factors[series->group];
	return rate_of(weights, series) * weights->factors[series->group];
}

double weights_seconds(const struct weights *weights, const struct export_series *series)
{
	return trace_kind_is_auxiliary(series->key.kind)
		       ? 0
		       : rate_of(weights, series) * (double)series->count;
}

double weights_of_series(const struct weights *weights, const struct export_series *series)
{
	return weights_seconds(weights, series) * weights->factors[series->group];
}

double weights_fade(const struct weights *weights, int64_t time, int64_t newest)
{
	double halvings =
		weights->half_life_s ? (double)(newest - time) / (double)weights->half_life_s : 0;

	return exp2(-MAX(MIN(halvings, MAX_HALVINGS), -MAX_HALVINGS));
}

/* The choice */

/* What the sources hold. */
struct contents {
	const struct export_source *sources, *end;
	double branch_s, time_s;
	const char *events[MAX_EVENTS_LISTED];
	size_t event_count;
	const char *heaviest; /* of the events that measure time */
	const char *wanted;   /* the stored spelling of the event that was asked for */
};

#define series_foreach(source, series, contents) \
	for (const struct export_source *source = (contents)->sources; (source) < (contents)->end; \
	     (source)++) \
		vec_foreach (series, &(source)->series)

static void assume_rate(struct weights *weights, const struct contents *contents,
			enum trace_kind kind, double fallback)
{
	struct cpu_time known = { 0 };

	series_foreach(source, series,
		       contents) if (series->key.kind == kind && measures_time(series->key.event))
		cpu_time_add(&known, &series->cpu);
	weights->is_timed[kind] = known.ns && known.counts;
	weights->assumed_rates[kind] =
		weights->is_timed[kind] ? (double)known.ns / 1e9 / (double)known.counts : fallback;
}

static void assume_rates(struct weights *weights, const struct contents *contents)
{
	assume_rate(weights, contents, TRACE_SAMPLES, DEFAULT_SAMPLE_S);
	assume_rate(weights, contents, TRACE_BRANCHES, DEFAULT_SAMPLE_S / DEFAULT_STACK_DEPTH);
}

double weights_untimed_rate(const struct export_source *source)
{
	struct weights weights = { 0 };
	double seconds = 0, counts = 0;

	assume_rates(&weights, &(struct contents){ .sources = source, .end = source + 1 });
	vec_foreach (series, &source->series) {
		double untimed = (double)cpu_time_untimed(&series->cpu, series->count);

		if (trace_kind_is_auxiliary(series->key.kind))
			continue;
		seconds += untimed * weights.assumed_rates[series->key.kind];
		counts += untimed;
	}
	return counts > 0 ? seconds / counts : 0;
}

static void note_event(struct contents *contents, const char *event, const char *asked)
{
	if (asked &&
	    (strcmp(event, asked) == 0 || (!contents->wanted && is_typed_name(event, asked))))
		contents->wanted = event;
	for (size_t i = 0; i < contents->event_count; i++)
		if (strcmp(contents->events[i], event) == 0)
			return;
	if (contents->event_count < MAX_EVENTS_LISTED)
		contents->events[contents->event_count++] = event;
}

static void list_contents(const struct weights *weights, struct contents *contents,
			  const char *asked)
{
	double most = -1;

	series_foreach(source, series, contents)
	{
		double weight = weights_seconds(weights, series) *
				weights_fade(weights, source->time, contents->sources->time);

		if (series->key.kind == TRACE_BRANCHES)
			contents->branch_s += MAX(weight, DBL_MIN);
		if (series->key.kind != TRACE_SAMPLES)
			continue;
		note_event(contents, series->key.event, asked);
		if (!measures_time(series->key.event))
			continue;
		contents->time_s += weight;
		contents->heaviest = weight > most ? series->key.event : contents->heaviest;
		most = MAX(most, weight);
	}
}

static int ask_for_event(const struct contents *contents, const char *asked, struct diag *diag)
{
	struct writer names = { 0 };

	for (size_t i = 0; i < contents->event_count; i++)
		writer_printf(&names, "%s'%s'", i ? ", " : "", contents->events[i]);
	diag_set(diag, "choose one of %s with --event",
		 writer_string(&names) ? names.data : "them");
	writer_free(&names);
	if (asked)
		return diag_wrap(diag, -ENODATA, "there are no samples of '%s'", asked);
	return diag_wrap(diag, -EINVAL, "there are samples of several events");
}

static int choose_event(struct weights *weights, const struct export_options *options,
			const struct contents *contents, struct diag *diag)
{
	const char *event = options->event ? contents->wanted : contents->heaviest;

	if (!contents->event_count)
		return diag_fail(diag, -ENODATA, "the export would be empty: there are no %s",
				 options->samples || options->event ? "plain samples"
								    : "branches or plain samples");
	weights->is_one_event = options->event || !event;
	if (!options->event && !event && contents->event_count == 1)
		event = contents->events[0];
	if (!event)
		return ask_for_event(contents, options->event, diag);
	snprintf(weights->event, sizeof(weights->event), "%s", event);
	weights->takes[TRACE_SAMPLES] = true;
	weights->infers = !options->no_infer && shows_paths(event);
	return 0;
}

/* Without inference the two kinds cannot be mixed, and the one with more weight is taken. */
static int choose(struct weights *weights, const struct export_options *options,
		  const struct contents *contents, struct diag *diag)
{
	bool wants_samples = options->samples || options->event;

	if (options->branches && contents->branch_s <= 0)
		return diag_fail(diag, -ENODATA,
				 "the export would be empty: there are no branches");
	weights->takes[TRACE_BRANCHES] =
		contents->branch_s > 0 && !wants_samples &&
		(options->branches || !options->no_infer || contents->branch_s >= contents->time_s);
	if (weights->takes[TRACE_BRANCHES] &&
	    (options->branches || options->no_infer || !contents->heaviest))
		return 0;
	return choose_event(weights, options, contents, diag);
}

const char *weights_refusal(const struct weights *weights, const struct export_series *series)
{
	const char *event = series->key.event;

	if (series->key.kind == TRACE_MEMORY)
		return NULL;
	if (series->key.kind == TRACE_SAMPLES &&
	    (weights->is_one_event ? strcmp(event, weights->event) != 0 : !measures_time(event)))
		return "another event; --event exports it instead";
	if (series->key.kind != TRACE_OUTCOMES && !weights->takes[series->key.kind])
		return series->key.kind == TRACE_SAMPLES
			       ? "this export is of branches alone; --samples exports these instead"
			       : "this export is of samples alone; --branches exports these instead";
	return weights->factors[series->group] > 0 ? NULL : "--share leaves nothing for these";
}

/* The series that no --share selects have what is left of the whole. */
static int apportion(struct weights *weights, const struct shares *shares,
		     const struct contents *contents, struct diag *diag)
{
	double held[SHARES_MAX + 1] = { 0 }, total = 0;

	series_foreach(source, series, contents) if (!weights_refusal(weights, series))
		held[series->group] += weights_seconds(weights, series) *
				       weights_fade(weights, source->time, contents->sources->time);
	for (size_t i = 0; i <= shares->count; i++)
		total += held[i];
	if (held[0] > 0)
		weights->factors[0] = shares_rest_percent(shares) / 100 * total / held[0];
	for (size_t i = 0; i < shares->count; i++) {
		const struct share *share = &shares->items[i];

		if (held[i + 1] <= 0 && share->percent > 0)
			return diag_fail(diag, -ENODATA,
					 "--share asks for %g%% of %s=%s, which has no traces in "
					 "this selection, or only those of an earlier --share",
					 share->percent, share->label.key, share->label.value);
		weights->factors[i + 1] = share->percent / 100 * total / MAX(held[i + 1], DBL_MIN);
	}
	return 0;
}

int weights_init(struct weights *weights, const struct export_options *options,
		 const struct export_source *sources, size_t count, struct diag *diag)
{
	struct contents contents = { .sources = sources, .end = sources + count };
	int ret;

	*weights = (struct weights){ .half_life_s = (int64_t)options->half_life_s };
	for (size_t i = 0; i <= SHARES_MAX; i++)
		weights->factors[i] = 1;
	assume_rates(weights, &contents);
	list_contents(weights, &contents, options->event);
	ret = choose(weights, options, &contents, diag);
	if (ret < 0 || !options->shares.count)
		return ret;
	return apportion(weights, &options->shares, &contents, diag);
}

void weights_correct(struct weights *weights, const double *corrections)
{
	for (size_t i = 0; i <= SHARES_MAX; i++)
		weights->factors[i] *= corrections[i] > 0 ? corrections[i] : 1;
}

int weights_check_shares(const struct shares *shares, const double *used, double *corrections,
			 struct diag *diag)
{
	double asked[SHARES_MAX + 1] = { used[0] > 0 ? shares_rest_percent(shares) : 0 };
	double all_asked = asked[0], all_used = used[0];
	bool is_missed = false;

	for (size_t i = 1; i <= shares->count; i++) {
		const struct share *share = &shares->items[i - 1];

		if (used[i] <= 0 && share->percent > SHARE_TOLERANCE_PERCENT)
			return diag_fail(diag, -ENODATA,
					 "--share asks for %g%% of %s=%s, all of whose traces are "
					 "left out; an export with -l for that label says why",
					 share->percent, share->label.key, share->label.value);
		asked[i] = used[i] > 0 ? share->percent : 0;
		all_asked += asked[i];
		all_used += used[i];
	}
	for (size_t i = 0; i <= shares->count; i++) {
		double wanted = percent_of(asked[i], all_asked),
		       got = percent_of(used[i], all_used);

		corrections[i] = got > 0 ? wanted / got : 0;
		is_missed |= fabs(wanted - got) > SHARE_TOLERANCE_PERCENT;
	}
	return is_missed;
}

/* Sums */

/* What rounding takes from one count goes to the next, so that many small ones keep their sum. */
static void scale_traces(struct trace_list *list, double factor)
{
	double owed = 0.5;
	size_t kept = 0;

	vec_foreach (trace, list) {
		double count = MIN((double)trace->count * factor + owed, MAX_SCALED_TOTAL);

		trace->count = (uint64_t)count;
		trace->mispreds = MIN(count_scale(trace->mispreds, factor), trace->count);
		owed = count - floor(count);
		if (trace->count)
			list->items[kept++] = *trace;
	}
	list->count = kept;
}

static int add_scaled(struct trace_list *sum, const struct trace_list *part, double factor)
{
	struct trace_list copy = { 0 };
	int ret;

	if (factor == 1)
		return trace_list_merge(sum, part);
	if (trace_list_merge(&copy, part) < 0)
		return -ENOMEM;
	scale_traces(&copy, factor);
	ret = trace_list_merge(sum, &copy);
	vec_free(&copy);
	return ret;
}

static bool is_taken(const struct weights *weights, const struct export_series *series,
		     enum trace_kind kind)
{
	return series->key.kind == kind && !weights_refusal(weights, series);
}

int weights_sum(const struct weights *weights, const struct export_source *source,
		enum trace_kind kind, enum sum_scale scale, struct weighted_traces *out)
{
	double finest = INFINITY, coarsest = 0, squares = 0;
	double tolerance = kind == TRACE_BRANCHES ? SAME_BRANCH_RATE : SAME_SAMPLE_RATE;
	size_t count = 0, group = 0;

	vec_foreach (series, &source->series) {
		double unit = unit_of(weights, series);

		if (!is_taken(weights, series, kind))
			continue;
		/* What --share asks for is met however little it changes. */
		if (count && series->group != group)
			tolerance = 1;
		group = series->group;
		finest = MIN(finest, unit);
		coarsest = MAX(coarsest, unit);
		out->recorded += (double)series->count;
		out->weight += (double)series->count * unit;
		squares += (double)series->count * unit * unit;
		out->traces = *series->traces;
		count++;
	}
	out->unit = finest;
	out->is_borrowed = count == 1;
	if (count <= 1)
		return 0;
	out->traces = (struct trace_list){ 0 };
	out->is_scaled =
		scale != SUM_AS_RECORDED && finest * tolerance < coarsest && out->weight > 0;
	if (out->is_scaled)
		out->unit = MAX(scale == SUM_FINEST ? finest : squares / out->weight,
				out->weight / MAX_SCALED_TOTAL);
	vec_foreach (series, &source->series)
		if (is_taken(weights, series, kind) &&
		    add_scaled(&out->traces, series->traces,
			       out->is_scaled ? unit_of(weights, series) / out->unit : 1) < 0)
			return -ENOMEM;
	return 0;
}

void weighted_traces_free(struct weighted_traces *sum)
{
	if (!sum->is_borrowed)
		vec_free(&sum->traces);
	*sum = (struct weighted_traces){ 0 };
}

int weights_infer_from(const struct weights *weights, const struct export_source *source,
		       const struct trace_list *samples, struct trace_list *out)
{
	struct weighted_traces outcomes = { 0 };
	int ret = weights_sum(weights, source, TRACE_OUTCOMES, SUM_EFFECTIVE, &outcomes);

	if (ret == 0)
		ret = infer_branches(source->binary, samples,
				     outcomes.traces.count ? &outcomes.traces : NULL,
				     weights->is_for_layout, out);
	weighted_traces_free(&outcomes);
	return ret;
}

/* Infers from the samples of @alike, which are some of @source's, and adds the result to @sum. */
static int infer_alike(const struct weights *weights, const struct export_source *source,
		       const struct export_source *alike, struct weighted_traces *sum)
{
	struct weighted_traces samples = { 0 }, inferred = { 0 };
	int ret = weights_sum(weights, alike, TRACE_SAMPLES, SUM_EFFECTIVE, &samples);

	if (ret < 0 || !samples.traces.count)
		goto out;
	inferred.weight = samples.weight;
	ret = weights_infer_from(weights, source, &samples.traces, &inferred.traces);
	if (ret < 0)
		goto out;
	ret = weights_mix(sum, &inferred);
out:
	weighted_traces_free(&inferred);
	weighted_traces_free(&samples);
	return ret;
}

/* The largest unit below @limit among the samples that are taken; 0 if there is none. */
static double coarsest_below(const struct weights *weights, const struct export_source *source,
			     double limit)
{
	double coarsest = 0;

	vec_foreach (series, &source->series)
		if (is_taken(weights, series, TRACE_SAMPLES) && unit_of(weights, series) < limit)
			coarsest = MAX(coarsest, unit_of(weights, series));
	return coarsest;
}

int weights_infer(const struct weights *weights, const struct export_source *source,
		  struct weighted_traces *out)
{
	struct export_source alike = { 0 };
	double coarsest = coarsest_below(weights, source, INFINITY);
	int ret = vec_reserve(&alike.series, source->series.count);

	while (ret == 0 && coarsest > 0) {
		double finest = coarsest / MAX_POOLED_RATIO;

		alike.series.count = 0;
		vec_foreach (series, &source->series)
			if (unit_of(weights, series) >= finest &&
			    unit_of(weights, series) <= coarsest)
				alike.series.items[alike.series.count++] = *series;
		ret = infer_alike(weights, source, &alike, out);
		coarsest = coarsest_below(weights, source, finest);
	}
	vec_free(&alike.series);
	return ret;
}

/* The bytes that the runs cover or, unless @by_runs, the taken branches. */
static double work_of(const struct trace_list *traces, bool by_runs)
{
	double work = 0;

	vec_foreach (trace, traces) {
		if (by_runs)
			work += (double)trace->count * trace_run_bytes(trace);
		else if (trace->branch != TRACE_NONE)
			work += (double)trace->count;
	}
	return work;
}

int weights_mix(struct weighted_traces *measured, struct weighted_traces *inferred)
{
	bool by_runs = work_of(&measured->traces, true) > 0;
	double ratio = MAX(work_of(&measured->traces, by_runs), 1) /
		       MAX(work_of(&inferred->traces, by_runs), 1) * inferred->weight /
		       MAX(measured->weight, DBL_MIN);

	if (!inferred->traces.count)
		return 0;
	if (!measured->traces.count || measured->weight <= 0)
		ratio = 1;
	if (ratio > 1)
		scale_traces(&inferred->traces, ratio);
	if (add_scaled(&inferred->traces, &measured->traces, MAX(1 / ratio, 1)) < 0)
		return -ENOMEM;
	inferred->weight += measured->weight;
	weighted_traces_free(measured);
	*measured = *inferred;
	*inferred = (struct weighted_traces){ 0 };
	return 0;
}
