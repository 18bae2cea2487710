#include "export/export.h"

#include "export/onto.h"
#include "profile/resolve.h"

/* Keeps a message short, and the search for distinct names linear. */
#define MAX_EVENTS_LISTED 16

/* What the sources hold. */
struct contents {
	bool has_branches;
	const char *events[MAX_EVENTS_LISTED];
	size_t event_count;
	const char *wanted; /* the stored spelling of the event that was asked for */
};

const struct trace_list *export_find_traces(const struct export_source *source,
					    enum trace_kind kind, const char *event)
{
	vec_foreach (group, source->traces)
		if ((*group)->key.kind == kind && strcmp((*group)->key.event, event) == 0 &&
		    (*group)->traces.count)
			return &(*group)->traces;
	return NULL;
}

/* perf ends an event's name with a colon, which nobody types. */
static bool is_typed_name(const char *event, const char *typed)
{
	return starts_with(event, typed) && strcmp(event + strlen(typed), ":") == 0;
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

static struct contents list_contents(const struct export_request *request)
{
	struct contents contents = { 0 };

	for (size_t i = 0; i < request->source_count; i++) {
		vec_foreach (group, request->sources[i].traces) {
			const struct trace_key *key = &(*group)->key;

			if (!(*group)->traces.count)
				continue;
			contents.has_branches |= key->kind == TRACE_BRANCHES;
			if (key->kind == TRACE_SAMPLES)
				note_event(&contents, key->event, request->options.event);
		}
	}
	return contents;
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

int export_choose_traces(const struct export_request *request, struct trace_choice *out,
			 struct diag *diag)
{
	const struct export_options *options = &request->options;
	bool wants_samples = options->samples || options->event;
	struct contents contents = list_contents(request);

	if (contents.has_branches && !wants_samples) {
		*out = (struct trace_choice){ TRACE_BRANCHES, "", contents.event_count > 0 };
		return 0;
	}
	if (!contents.event_count)
		return diag_fail(diag, -ENODATA, "the export would be empty: there are no %s",
				 wants_samples ? "plain samples" : "branches or plain samples");
	if (options->event ? !contents.wanted : contents.event_count > 1)
		return ask_for_event(&contents, options->event, diag);
	*out = (struct trace_choice){ .kind = TRACE_SAMPLES,
				      .event = options->event ? contents.wanted
							      : contents.events[0] };
	return 0;
}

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
		.memory = export_find_traces(source, TRACE_MEMORY, ""),
		.impute = options->impute,
		.skip_bat = options->format->skips_bat,
		.verdicts = calloc(traces->count, 1),
	};
	int ret;

	if (!request.verdicts)
		return -ENOMEM;
	ret = source->binary ? resolve(&request, profile, fit) : 0;
	if (ret < 0)
		goto out;
	if (options->format->is_raw)
		ret = keep_traces(job, traces, request.verdicts);
out:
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

/* Fills in the zeroed @profile with what the source adds to the sum. */
static int profile_source(struct export_job *job, const struct export_source *source,
			  struct profile *profile, struct diag *diag)
{
	const struct trace_list *traces = export_find_traces(source, job->kind, job->event);
	double limit = job->request.options.max_misfit_percent;
	struct fit fit = { 0 };

	if (!traces)
		return 0;
	if (resolve_source(job, source, traces, profile, &fit) < 0)
		return diag_nomem(diag);
	if (fit_misfit_percent(&fit) > limit)
		return diag_fail(
			diag, -ERANGE,
			"%.1f%% of the counts do not fit %s, and --max-misfit allows %g%%; "
			"were they taken on another build?",
			fit_misfit_percent(&fit), source->name, limit);
	describe_source(job, source, traces->count, &fit);
	fit_add(&job->fit, &fit);
	return job->request.onto ? onto_carry(job, source, profile, diag) : 0;
}

static int sum_sources(struct export_job *job, struct diag *diag)
{
	for (size_t i = 0; i < job->request.source_count; i++) {
		struct profile profile = { 0 };
		int ret = profile_source(job, &job->request.sources[i], &profile, diag);

		if (ret == 0 && add_profile(job, &profile) < 0)
			ret = diag_nomem(diag);
		profile_free(&profile);
		if (ret < 0)
			return ret;
	}
	return job->request.onto ? onto_finish(job, diag) : 0;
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
	return request->onto ? onto_check(request, diag) : 0;
}

static int check_profile(struct export_job *job, struct diag *diag)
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

static int fill_job(struct export_job *job, struct diag *diag)
{
	const struct format *format = job->request.options.format;
	struct trace_choice choice;
	int ret = check_request(&job->request, diag);

	if (ret < 0)
		return ret;
	ret = export_choose_traces(&job->request, &choice, diag);
	if (ret < 0)
		return ret;
	job->kind = choice.kind;
	snprintf(job->event, sizeof(job->event), "%s", choice.event);
	if (choice.leaves_samples)
		writer_text(&job->summary,
			    "there are plain samples too: --samples exports those instead\n");
	ret = sum_sources(job, diag);
	if (ret < 0)
		return ret;
	ret = check_profile(job, diag);
	if (ret < 0)
		return ret;
	ret = format->check ? format->check(job, diag) : 0;
	if (ret < 0)
		return ret;
	return writer_string(&job->summary) ? 0 : diag_nomem(diag);
}

int export_prepare(const struct export_request *request, struct export_job **out, struct diag *diag)
{
	struct export_job *job = calloc(1, sizeof(*job));
	int ret;

	if (!job)
		return diag_nomem(diag);
	job->request = *request;
	ret = fill_job(job, diag);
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
