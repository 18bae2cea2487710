#include "export/gather.h"

#include <float.h>

#include "export/onto.h"
#include "export/weights.h"
#include "profile/blend.h"
#include "profile/resolve.h"

/* The remaining builds are not opened once they weigh less than this much of what was used. */
#define NEGLIGIBLE_SHARE 0.01

struct gatherer {
	struct export_job *job;
	const struct export_options *options;
	struct weights weights;
	/* The build that profiles are carried onto; NULL if they are summed as they are. */
	const struct binary *target;

	int64_t newest; /* the time of the first source that was used */
	double used;	/* the weight so far */
	double sampled; /* of that, the plain samples' */
	struct blend measured, inferred, samples;
	struct coverage_list coverage;
	struct fit fits[2];
	double density;
	struct writer match; /* the report on the heaviest profile that was carried */
	double match_weight;
};

/* One source's traces of one kind, on their way into the sum. */
struct part {
	enum trace_kind kind;
	struct weighted_traces recorded, inferred; /* for a raw format, only those that fit */
	struct profile profile, inferred_profile;
	/* The weight of a count in each, from before carrying drops what does not match. */
	double unit, inferred_unit;
	struct fit fit;
	double density, match_percent;
	int error; /* that keeps it out, as `diag` describes */
	bool is_foreign;
	struct diag diag;
};

static void part_free(struct part *part)
{
	weighted_traces_free(&part->recorded);
	weighted_traces_free(&part->inferred);
	profile_free(&part->profile);
	profile_free(&part->inferred_profile);
}

static bool is_used(const struct part *part)
{
	return part->recorded.recorded > 0 && !part->error;
}

static bool wants_traces(const struct gatherer *gatherer)
{
	return gatherer->options->format->is_raw || gatherer->options->format->take;
}

static double fade_of(const struct gatherer *gatherer, const struct export_source *source)
{
	return gatherer->used > 0 ? weights_fade(&gatherer->weights, source->time, gatherer->newest)
				  : 1;
}

/* Resolving */

/* Keeps the traces that fit. One that loses its run may equal another, and the two are summed. */
static int keep_fitting(struct weighted_traces *sum, const uint8_t *verdicts)
{
	struct trace_list kept = { 0 };
	bool is_changed = false;

	if (vec_reserve(&kept, sum->traces.count) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < sum->traces.count; i++) {
		struct trace trace = sum->traces.items[i];
		bool is_run_alone = trace.branch >= TRACE_EXTERNAL_RETURN;

		if (verdicts[i] & VERDICT_BAD_RUN) {
			trace.to = TRACE_NONE;
			is_changed = true;
		}
		if (!(verdicts[i] & VERDICT_IMPOSSIBLE) &&
		    !(is_run_alone && trace.to == TRACE_NONE))
			kept.items[kept.count++] = trace;
	}
	if (!sum->is_borrowed)
		vec_free(&sum->traces);
	sum->traces = kept;
	sum->is_borrowed = false;
	return is_changed ? trace_list_normalize(&sum->traces) : 0;
}

/* Takes out the marks of fdata/retrace.h, so that every jump has its true target. It uses the
 * zeroed
 * @verdicts, and leaves them so. */
static int drop_marks(struct weighted_traces *sum, uint8_t *verdicts)
{
	bool has_marks = false;
	size_t count = sum->traces.count;
	int ret;

	for (size_t i = 0; i < count; i++) {
		if (sum->traces.items[i].count || sum->traces.items[i].to != TRACE_NONE)
			continue;
		verdicts[i] = VERDICT_IMPOSSIBLE;
		has_marks = true;
	}
	if (!has_marks)
		return 0;
	ret = keep_fitting(sum, verdicts);
	memset(verdicts, 0, count);
	return ret;
}

static int resolve_sum(const struct gatherer *gatherer, struct resolve_request request,
		       struct weighted_traces *sum, struct profile *profile, struct fit *fit)
{
	int ret;

	request.traces = &sum->traces;
	request.skip_bat = gatherer->options->format->skips_bat;
	request.verdicts = calloc(sum->traces.count + 1, 1);
	if (!request.verdicts)
		return -ENOMEM;
	ret = gatherer->options->format->is_recorded ||
			      (gatherer->options->format->is_for_layout && !gatherer->target)
		      ? 0
		      : drop_marks(sum, request.verdicts);
	if (ret < 0)
		goto out;
	ret = request.binary ? resolve(&request, profile, fit) : 0;
	if (ret < 0)
		goto out;
	if (wants_traces(gatherer))
		ret = keep_fitting(sum, request.verdicts);
out:
	free(request.verdicts);
	return ret;
}

static void check_fit(const struct gatherer *gatherer, const struct export_source *source,
		      struct part *part)
{
	double limit = gatherer->options->max_misfit_percent;
	const struct fit *fit = &part->fit;

	if (fit->total > 0 && fit->outside >= fit->total)
		part->error =
			diag_fail(&part->diag, -ENODATA,
				  "the export would be empty: no address is in a function of %s; "
				  "addresses must be link-time ones, as nm shows them",
				  source->name);
	else if (fit_misfit_percent(fit) > limit)
		part->error = diag_fail(
			&part->diag, -ERANGE,
			"%.1f%% of the counts do not fit %s, and --max-misfit allows %g%%; "
			"were they taken on another build?",
			fit_misfit_percent(fit), source->name, limit);
}

/* Reads the part's recorded traces, judges them, and infers from them. 0 or -ENOMEM. */
static int resolve_part(struct gatherer *gatherer, const struct export_source *source,
			const struct trace_list *memory, struct part *part)
{
	struct resolve_request request = { .binary = source->binary,
					   .kind = part->kind,
					   .memory = memory,
					   .impute = gatherer->options->impute };
	enum sum_scale scale =
		gatherer->options->format->is_recorded ? SUM_AS_RECORDED : SUM_FINEST;
	struct weighted_traces *recorded = &part->recorded;
	struct fit inferred_fit = { 0 };

	if (weights_sum(&gatherer->weights, source, part->kind, scale, recorded) < 0)
		return -ENOMEM;
	if (!recorded->traces.count)
		return 0;
	recorded->recorded = MAX(recorded->recorded, DBL_MIN);
	if (resolve_sum(gatherer, request, recorded, &part->profile, &part->fit) < 0 ||
	    profile_density(&part->profile, &part->density) < 0)
		return -ENOMEM;
	if (recorded->is_scaled && part->fit.total > 0) {
		part->density *= recorded->recorded / part->fit.total;
		fit_scale(&part->fit, recorded->recorded / part->fit.total);
	}
	check_fit(gatherer, source, part);
	if (part->error || part->kind != TRACE_SAMPLES || !gatherer->weights.infers)
		return 0;
	if (weights_infer(&gatherer->weights, source, &part->inferred) < 0)
		return -ENOMEM;
	request.kind = TRACE_BRANCHES;
	request.impute = false;
	request.mends_bat = true;
	return resolve_sum(gatherer, request, &part->inferred, &part->inferred_profile,
			   &inferred_fit);
}

static void find_units(const struct weights *weights, struct part *part)
{
	/* The time that was spent outside the binary brings no edges. */
	double inside =
		part->recorded.weight * (1 - percent_of(part->fit.outside, part->fit.total) / 100);
	/* Where nothing tells of time, counts are summed as they are, as merge-fdata would. */
	bool is_plain_sum = !weights->is_timed[part->kind] && !weights->infers;

	part->unit = is_plain_sum ? part->recorded.unit : blend_unit(&part->profile, inside);
	part->inferred_unit = blend_unit(&part->inferred_profile, inside);
}

/* Carrying */

static int carry_profile(struct gatherer *gatherer, const struct export_source *source,
			 struct part *part, struct profile *profile)
{
	double weight = part->recorded.weight * fade_of(gatherer, source);
	struct match_report report;
	int ret = onto_carry(gatherer->target, gatherer->options, source, profile, &report,
			     &part->diag);

	if (ret == -ENOMEM)
		return ret;
	part->error = ret;
	part->is_foreign = ret == -ERANGE;
	if (ret < 0 || !gatherer->job->request.onto)
		return 0;
	part->match_percent = match_percent(&report);
	if (weight <= gatherer->match_weight)
		return 0;
	gatherer->match_weight = weight;
	gatherer->match.length = 0;
	writer_printf(&gatherer->match, "match of %s:\n",
		      *source->id.text ? source->id.text : "it");
	match_describe(&report, &gatherer->match);
	return gatherer->match.error;
}

static int carry_part(struct gatherer *gatherer, const struct export_source *source,
		      struct part *part)
{
	bool is_inferred = part->kind == TRACE_SAMPLES && gatherer->weights.infers;
	const struct binary *onto = gatherer->job->request.onto;

	/* Only views show the samples beside what is inferred from them, and none has `onto`. */
	if (is_inferred && onto)
		profile_free(&part->profile);
	if (!is_used(part) || !gatherer->target || (!onto && source->binary == gatherer->target))
		return 0;
	if (is_inferred && carry_profile(gatherer, source, part, &part->inferred_profile) < 0)
		return -ENOMEM;
	if (part->error || (is_inferred && onto))
		return 0;
	return carry_profile(gatherer, source, part, &part->profile);
}

/* Summing */

static int add_coverage(struct gatherer *gatherer, const struct binary *binary,
			enum trace_kind kind, const struct trace_list *traces, double weight)
{
	struct coverage coverage;

	if (readiness_measure(binary, kind, traces, &coverage) < 0)
		return -ENOMEM;
	coverage.weight = weight;
	return vec_push(&gatherer->coverage, coverage);
}

/* Scaled counts no longer tell what was seen once, so their series are measured one by one. */
static int measure_coverage(struct gatherer *gatherer, const struct export_source *source,
			    const struct part *part, double fade)
{
	struct weights *weights = &gatherer->weights;

	if (!part->recorded.is_scaled)
		return add_coverage(gatherer, source->binary, part->kind, &part->recorded.traces,
				    part->recorded.weight * fade);
	vec_foreach (series, &source->series)
		if (series->key.kind == part->kind && !weights_refusal(weights, series) &&
		    add_coverage(gatherer, source->binary, part->kind, series->traces,
				 weights_of_series(weights, series) * fade) < 0)
			return -ENOMEM;
	return 0;
}

static int add_part(struct gatherer *gatherer, const struct export_source *source,
		    struct part *part)
{
	double fade = fade_of(gatherer, source), weight = part->recorded.weight * fade;
	struct blend *blend =
		part->kind == TRACE_SAMPLES ? &gatherer->samples : &gatherer->measured;

	if (gatherer->used <= 0)
		gatherer->newest = source->time;
	gatherer->used += MAX(weight, DBL_MIN);
	gatherer->sampled += part->kind == TRACE_SAMPLES ? weight : 0;
	gatherer->density += part->density;
	fit_add(&gatherer->fits[part->kind], &part->fit);
	if (gatherer->options->format->take)
		return 0;
	if (blend_add(blend, &part->profile, part->unit * fade) < 0)
		return -ENOMEM;
	gatherer->job->is_scaled |= part->recorded.is_scaled || blend->is_scaled;
	return blend_add(&gatherer->inferred, &part->inferred_profile, part->inferred_unit * fade);
}

/* Gives the traces of the parts that are used to a format that is made from traces. */
static int hand_over(struct gatherer *gatherer, const struct export_source *source,
		     struct part *parts)
{
	struct part *branches = &parts[TRACE_BRANCHES], *samples = &parts[TRACE_SAMPLES];
	struct export_job *job = gatherer->job;
	struct weighted_traces sum = { 0 }, *other = &samples->inferred;
	struct part *first = job->kind == TRACE_SAMPLES ? samples : branches;
	int ret = 0;

	if (!wants_traces(gatherer) || (!is_used(branches) && !is_used(samples)))
		return 0;
	if (is_used(first)) {
		sum = first->recorded;
		sum.is_borrowed = true;
	}
	if (weights_mix(&sum, other) < 0)
		return -ENOMEM;
	if (gatherer->options->format->take)
		ret = gatherer->options->format->take(job, source, &sum.traces,
						      sum.weight * fade_of(gatherer, source),
						      &branches->diag);
	else
		ret = trace_list_merge(&job->traces, &sum.traces);
	weighted_traces_free(&sum);
	if (ret < 0) {
		samples->diag = branches->diag;
		samples->error = branches->error = ret;
	}
	return ret == -ENOMEM ? ret : 0;
}

/* The summary */

/* Lists the source's series. @parts says what became of them; without it, its problem does. */
static int list_source(struct gatherer *gatherer, const struct export_source *source,
		       const struct part *parts)
{
	struct summary_entries *entries = &gatherer->job->entries;
	size_t first = entries->count;

	vec_foreach (series, &source->series) {
		const char *refusal = weights_refusal(&gatherer->weights, series);
		const struct part *part;
		struct summary_entry entry = {
			.key = series->key,
			.name = (char *)source->name,
			.remark = (char *)(refusal ? refusal : source->problem),
			.error = refusal ? 0 : source->error,
			.count = series->count,
			.span = series->span,
			.cpu_s = weights_seconds(&gatherer->weights, series),
			.is_estimated = cpu_time_is_estimated(&series->cpu, series->count),
			.time = source->time,
			.misfit_percent = -1,
			.match_percent = -1,
		};

		if (trace_kind_is_auxiliary(series->key.kind))
			continue;
		entry.key.binary = source->id;
		entry.weight =
			refusal ? entry.cpu_s : weights_of_series(&gatherer->weights, series);
		part = parts && !refusal ? &parts[series->key.kind] : NULL;
		if (part) {
			entry.is_used = !part->error;
			entry.remark = (char *)(part->error ? part->diag.text : series->note);
			entry.error = part->is_foreign ? 0 : part->error;
			entry.misfit_percent = source->binary ? fit_misfit_percent(&part->fit) : -1;
			entry.match_percent = part->match_percent;
		}
		if (entry.is_used)
			gatherer->job->group_weights[series->group] +=
				entry.weight * fade_of(gatherer, source);
		if (summary_add(entries, first, &entry) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* One source */

static int take_parts(struct gatherer *gatherer, const struct export_source *source,
		      const struct trace_list *memory, struct part *parts)
{
	for (struct part *part = parts; part < parts + 2; part++) {
		if (resolve_part(gatherer, source, memory, part) < 0)
			return -ENOMEM;
		find_units(&gatherer->weights, part);
		if (carry_part(gatherer, source, part) < 0)
			return -ENOMEM;
		memory = is_used(part) ? NULL : memory;
	}
	if (hand_over(gatherer, source, parts) < 0)
		return -ENOMEM;
	for (struct part *part = parts; part < parts + 2; part++)
		if (is_used(part) &&
		    (measure_coverage(gatherer, source, part, fade_of(gatherer, source)) < 0 ||
		     add_part(gatherer, source, part) < 0))
			return -ENOMEM;
	return list_source(gatherer, source, parts);
}

static int take_usable(struct gatherer *gatherer, const struct export_source *source)
{
	struct part parts[2] = { { .kind = TRACE_BRANCHES, .match_percent = -1 },
				 { .kind = TRACE_SAMPLES, .match_percent = -1 } };
	struct weighted_traces memory = { 0 };
	int ret = weights_sum(&gatherer->weights, source, TRACE_MEMORY, SUM_AS_RECORDED, &memory);

	if (ret < 0)
		goto out;
	ret = take_parts(gatherer, source, memory.traces.count ? &memory.traces : NULL, parts);
out:
	weighted_traces_free(&memory);
	part_free(&parts[TRACE_BRANCHES]);
	part_free(&parts[TRACE_SAMPLES]);
	return ret;
}

/* 0 or -ENOMEM. */
static int take_source(struct gatherer *gatherer, struct export_source source)
{
	struct diag why;
	int ret = 0;

	if (!source.problem && gatherer->target)
		ret = onto_check_source(gatherer->target, &source, &why);
	if (ret == -ENOMEM)
		return ret;
	if (ret < 0) {
		source.problem = why.text;
		source.error = ret == -ERANGE ? 0 : ret;
	}
	return source.problem ? list_source(gatherer, &source, NULL)
			      : take_usable(gatherer, &source);
}

/* All sources */

static double listed_weight(struct gatherer *gatherer, const struct export_source *source)
{
	double weight = 0;

	vec_foreach (series, &source->series)
		if (!weights_refusal(&gatherer->weights, series))
			weight += weights_of_series(&gatherer->weights, series);
	return weight * fade_of(gatherer, source);
}

static bool still_matter(struct gatherer *gatherer, size_t first)
{
	const struct export_request *request = &gatherer->job->request;
	double left = 0, enough = gatherer->used * NEGLIGIBLE_SHARE;

	for (size_t i = first; i < request->source_count && left < enough; i++)
		left += listed_weight(gatherer, &request->sources[i]);
	return left >= enough;
}

static int take_build(struct gatherer *gatherer, size_t index, struct diag *diag)
{
	const struct export_request *request = &gatherer->job->request;
	struct source_list sources = { 0 };
	int ret = request->reader.open(request->reader.context, index, &sources, diag);

	for (size_t i = 0; ret == 0 && i < sources.count; i++) {
		struct export_source source = sources.items[i];

		source.time = request->sources[index].time;
		ret = take_source(gatherer, source) < 0 ? diag_nomem(diag) : 0;
	}
	request->reader.close(request->reader.context);
	return ret;
}

static int take_all(struct gatherer *gatherer, struct diag *diag)
{
	const struct export_request *request = &gatherer->job->request;
	bool matters = true;

	for (size_t i = 0; i < request->source_count; i++) {
		struct export_source source = request->sources[i];
		int ret;

		matters = matters && (!request->reader.open || still_matter(gatherer, i));
		if (!matters)
			source.problem = "too little beside the newer builds to be opened";
		if (request->reader.open && matters)
			ret = take_build(gatherer, i, diag);
		else
			ret = take_source(gatherer, source) < 0 ? diag_nomem(diag) : 0;
		if (ret < 0)
			return ret;
	}
	return 0;
}

/* Brings the entries to their final weights, and fails if most of the weight was lost. */
static int check_losses(struct gatherer *gatherer, struct diag *diag)
{
	struct export_job *job = gatherer->job;
	int64_t newest = gatherer->used > 0 ? gatherer->newest : job->request.sources->time;
	const struct summary_entry *worst = NULL;
	double lost = 0;

	vec_foreach (entry, &job->entries) {
		entry->weight *= weights_fade(&gatherer->weights, entry->time, newest);
		lost += entry->error ? entry->weight : 0;
		if (entry->is_used)
			batch_span_add(&job->span, &entry->span);
	}
	summary_sort(&job->entries);
	if (gatherer->used > 0 && lost <= gatherer->used)
		return 0;
	vec_foreach (entry, &job->entries)
		if (!worst || (entry->error && !worst->error))
			worst = entry;
	if (!worst || !worst->remark)
		return diag_fail(diag, -ENODATA, "the export would be empty: there are no traces");
	diag_set(diag, "%s", worst->remark);
	if (job->entries.count > 1 && lost > 0)
		diag_prepend(diag, "%.1f%% of the weight is lost, most of it with %s",
			     percent_of(lost, lost + gatherer->used), worst->key.binary.text);
	else if (job->request.reader.open && job->request.source_count > 1)
		diag_prepend(diag, "none of the %zu earlier builds matches the new one; %s",
			     job->request.source_count, worst->key.binary.text);
	return worst->error ? worst->error : -ERANGE;
}

static int finish(struct gatherer *gatherer)
{
	struct export_job *job = gatherer->job;
	bool has_branches = gatherer->measured.profile.edges.count;

	job->readiness = readiness_judge(&gatherer->coverage, gatherer->density);
	summary_describe(&job->entries, &job->summary);
	for (enum trace_kind kind = TRACE_BRANCHES; kind <= TRACE_SAMPLES; kind++) {
		if (gatherer->fits[kind].total > 0)
			fit_describe(&gatherer->fits[kind], kind, &job->summary);
		fit_add(&job->fit, &gatherer->fits[kind]);
	}
	writer_append(&job->summary, &gatherer->match);
	if (job->kind == TRACE_SAMPLES)
		return blend_join(&gatherer->samples, &gatherer->inferred, &job->profile);
	job->inferred_percent = percent_of(gatherer->sampled, gatherer->used);
	if (!has_branches) {
		job->samples = gatherer->samples.profile;
		gatherer->samples.profile = (struct profile){ 0 };
	}
	return blend_join(&gatherer->measured, &gatherer->inferred, &job->profile);
}

/* A variant's profile has its original's offsets, but not quite its edges or names. Beside the
 * original's own traces it is therefore carried onto the original. */
static const struct binary *choose_target(const struct export_request *request)
{
	if (request->onto || request->reader.open || request->options.format->take)
		return request->onto;
	for (size_t i = 0; i < request->source_count; i++) {
		const struct export_source *source = &request->sources[i];

		if (!source->problem && source->binary && !source->binary->image->is_bolted)
			return request->source_count > 1 ? source->binary : NULL;
	}
	return NULL;
}

int gather_sources(struct export_job *job, struct diag *diag)
{
	const struct export_request *request = &job->request;
	struct export_options options = request->options;
	struct gatherer gatherer = { .job = job,
				     .options = &options,
				     .target = choose_target(request) };
	struct weights *weights = &gatherer.weights;
	int ret;

	options.no_infer |= options.format->is_recorded;
	ret = weights_init(weights, &options, request->sources, request->source_count, diag);
	weights->is_for_layout = options.format->is_for_layout;
	if (ret < 0)
		return ret;
	weights_correct(weights, request->share_corrections);
	job->kind =
		weights->takes[TRACE_BRANCHES] || weights->infers ? TRACE_BRANCHES : TRACE_SAMPLES;
	snprintf(job->event, sizeof(job->event), "%s",
		 job->kind == TRACE_SAMPLES ? weights->event : "");
	ret = take_all(&gatherer, diag);
	if (ret < 0)
		goto out;
	ret = check_losses(&gatherer, diag);
	if (ret < 0)
		goto out;
	ret = finish(&gatherer) < 0 ? diag_nomem(diag) : 0;
out:
	profile_free(&gatherer.measured.profile);
	profile_free(&gatherer.inferred.profile);
	profile_free(&gatherer.samples.profile);
	vec_free(&gatherer.coverage);
	writer_free(&gatherer.match);
	return ret;
}
