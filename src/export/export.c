#include "export/export.h"

#include "export/carry.h"
#include "export/choice.h"
#include "profile/resolve.h"

/* Keeps the traces that fit, for a raw format. A trace that loses its run may equal another, and
 * the two are summed. */
static int keep_traces(struct export_job *job, const struct trace_list *traces,
		       const uint8_t *verdicts)
{
	bool is_changed = false;

	if (vec_reserve(&job->traces, traces->count) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < traces->count; i++) {
		struct trace trace = traces->items[i];
		bool is_run_alone = trace.branch >= TRACE_EXTERNAL_RETURN;

		if (verdicts[i] & VERDICT_BAD_RUN) {
			trace.to = TRACE_NONE;
			is_changed = true;
		}
		if (!(verdicts[i] & VERDICT_IMPOSSIBLE) &&
		    !(is_run_alone && trace.to == TRACE_NONE))
			job->traces.items[job->traces.count++] = trace;
	}
	return is_changed ? trace_list_normalize(&job->traces) : 0;
}

static int resolve_source(struct export_job *job, const struct export_source *source,
			  const struct trace_list *traces, struct profile *profile, struct fit *fit)
{
	const struct export_options *options = &job->request.options;
	struct resolve_request request = {
		.binary = source->binary,
		.kind = job->kind,
		.traces = traces,
		.memory = choice_list(source->traces, TRACE_MEMORY, ""),
		.impute = options->impute,
		.skip_bat = options->format->skips_bat,
		.verdicts = calloc(traces->count, 1),
	};
	int ret = request.verdicts ? 0 : -ENOMEM;

	if (ret == 0 && source->binary)
		ret = resolve(&request, profile, fit);
	if (ret == 0 && options->format->is_raw)
		ret = keep_traces(job, traces, request.verdicts);
	free(request.verdicts);
	return ret;
}

static void describe_source(struct export_job *job, const struct export_source *source,
			    size_t trace_count, const struct fit *fit)
{
	struct writer *out = &job->summary;

	writer_printable(out, source->name);
	writer_printf(out, ": %zu distinct %s", trace_count,
		      job->kind == TRACE_SAMPLES ? "samples" : "traces");
	if (*job->event) {
		writer_text(out, " of ");
		writer_printable(out, job->event);
	}
	if (!source->binary) {
		writer_text(out, ", unchecked for want of the binary\n");
		return;
	}
	writer_printf(out, ", %.0f in all\n", fit->total);
	fit_describe(fit, job->kind, out);
}

static int add_profile(struct export_job *job, struct profile *profile)
{
	if (job->profile.functions.count)
		return profile_add(&job->profile, profile);
	profile_free(&job->profile);
	job->profile = *profile;
	*profile = (struct profile){ 0 };
	return 0;
}

static int add_source(struct export_job *job, const struct export_source *source, struct diag *diag)
{
	const struct trace_list *traces = choice_list(source->traces, job->kind, job->event);
	double limit = job->request.options.max_misfit_percent;
	struct profile profile = { 0 };
	struct fit fit = { 0 };
	int ret = 0;

	if (!traces)
		return 0;
	if (resolve_source(job, source, traces, &profile, &fit) < 0)
		ret = diag_nomem(diag);
	else if (fit_misfit_percent(&fit) > limit)
		ret = diag_fail(diag, -ERANGE,
				"%.1f%% of the counts do not fit %s, and --max-misfit allows %g%%; "
				"were they taken on another build?",
				fit_misfit_percent(&fit), source->name, limit);
	describe_source(job, source, traces->count, &fit);
	if (ret == 0 && job->request.onto)
		ret = carry_profile(job, source, &profile, diag);
	if (ret == 0 && add_profile(job, &profile) < 0)
		ret = diag_nomem(diag);
	fit_add(&job->fit, &fit);
	profile_free(&profile);
	return ret;
}

static int check_request(const struct export_request *request, struct diag *diag)
{
	const struct format *format = request->options.format;

	if (format->is_raw && request->onto)
		return diag_fail(diag, -EINVAL,
				 "%s holds addresses, which cannot be carried onto another build",
				 format->name);
	if ((format->is_raw || format->skips_bat) && request->source_count > 1)
		return diag_fail(diag, -EINVAL,
				 "%s is about one file's addresses, but the traces are of %zu "
				 "binaries; name one, such as %s",
				 format->name, request->source_count, request->sources->id.text);
	if (format->is_raw && request->options.impute)
		return diag_fail(diag, -EINVAL,
				 "%s holds traces as recorded, so --impute does not apply",
				 format->name);
	return request->onto ? carry_check(request, diag) : 0;
}

static int check_substance(struct export_job *job, struct diag *diag)
{
	const struct export_options *options = &job->request.options;

	if (!job->request.sources->binary && options->min_density > 0)
		return diag_fail(diag, -EINVAL, "--min-density needs the binary and its symbols");
	if (!job->request.sources->binary)
		return 0;
	if (job->fit.total > 0 && job->fit.outside >= job->fit.total)
		return diag_fail(diag, -ENODATA,
				 "the export would be empty: no address is in a function of %s; "
				 "addresses must be link-time ones, as nm shows them",
				 job->request.sources->name);
	if (!(options->format->is_raw ? job->traces.count : job->profile.edges.count))
		return diag_fail(
			diag, -ENODATA,
			"the export would be empty: no trace is a branch or crosses a block");
	if (profile_density(&job->profile, &job->density) < 0)
		return diag_nomem(diag);
	if (job->density < options->min_density)
		return diag_fail(diag, -ERANGE,
				 "the profile's density is %.1f, and --min-density asks for %g",
				 job->density, options->min_density);
	writer_printf(&job->summary, "profile: %zu records on %zu functions, density %.1f",
		      job->profile.edges.count + job->profile.accesses.count,
		      job->profile.functions.count, job->density);
	if (job->density > 0 && job->density < DENSITY_ADVISED)
		writer_printf(&job->summary, "; BOLT advises %.1f times more samples",
			      DENSITY_ADVISED / job->density);
	writer_text(&job->summary, "\n");
	return 0;
}

int export_prepare(const struct export_request *request, struct export_job **out, struct diag *diag)
{
	const struct format *format = request->options.format;
	struct export_job *job = calloc(1, sizeof(*job));
	int ret;

	if (!job)
		return diag_nomem(diag);
	job->request = *request;
	ret = check_request(request, diag);
	if (ret == 0)
		ret = choice_make(job, diag);
	for (size_t i = 0; ret == 0 && i < request->source_count; i++)
		ret = add_source(job, &request->sources[i], diag);
	if (ret == 0 && request->onto)
		ret = carry_finish(job, diag);
	if (ret == 0)
		ret = check_substance(job, diag);
	if (ret == 0 && format->check)
		ret = format->check(job, diag);
	if (ret == 0 && !writer_string(&job->summary))
		ret = diag_nomem(diag);
	if (ret < 0) {
		export_free(job);
		return ret;
	}
	*out = job;
	return 0;
}

int export_write(const struct export_job *job, struct writer *out, struct diag *diag)
{
	int ret = job->request.options.format->write(job, out, diag);

	return ret < 0 ? ret : writer_finish(out, diag);
}

void export_free(struct export_job *job)
{
	if (!job)
		return;
	profile_free(&job->profile);
	vec_free(&job->traces);
	writer_free(&job->summary);
	free(job);
}
