#include "export/export.h"

#include <float.h>

#include "export/gather.h"
#include "export/onto.h"
#include "export/weights.h"

size_t export_usable_sources(const struct export_request *request)
{
	size_t count = 0;

	for (size_t i = 0; i < request->source_count; i++)
		count += !request->sources[i].problem;
	return count;
}

static int check_request(const struct export_request *request, struct diag *diag)
{
	const struct format *format = request->options.format;

	if (format->is_raw && request->onto)
		return diag_fail(diag, -EINVAL,
				 "%s holds addresses, which cannot be carried onto another build",
				 format->name);
	if ((format->is_raw || format->skips_bat) && export_usable_sources(request) > 1)
		return diag_fail(diag, -EINVAL,
				 "%s is about one file's addresses, but the traces are of %zu "
				 "binaries; name one, such as %s",
				 format->name, export_usable_sources(request),
				 request->sources->id.text);
	if (format->is_raw && request->options.impute)
		return diag_fail(diag, -EINVAL,
				 "%s holds traces as recorded, so --impute does not apply",
				 format->name);
	return request->onto ? onto_check(request, diag) : 0;
}

static int check_gates(const struct export_job *job, struct diag *diag)
{
	const struct export_options *options = &job->request.options;
	const struct readiness *readiness = &job->readiness;
	double max_unseen = options->max_unseen_percent;

	if (readiness->density < options->min_density)
		return diag_fail(diag, -ERANGE,
				 "the profile's density is %.1f, and --min-density asks for %g",
				 readiness->density, options->min_density);
	/* Density alone would pass a few heavy traces. */
	if (max_unseen <= 0)
		max_unseen = options->min_density > 0 ? UNSEEN_ADVISED_PERCENT : 100;
	if (readiness->unseen_percent <= max_unseen)
		return 0;
	/* A limit of 0 is held as the least number above it. */
	diag_set(diag,
		 "about %.3g%% of the program's work is in code that no trace has shown yet, and "
		 "--max-unseen allows %g%%",
		 readiness->unseen_percent, max_unseen > DBL_MIN ? max_unseen : 0);
	if (readiness->times_more > 1)
		diag_prepend(diag, "the profile needs about %.1f times as much data",
			     readiness->times_more);
	return -ERANGE;
}

static void describe_profile(struct export_job *job)
{
	const struct readiness *readiness = &job->readiness;
	struct writer *out = &job->summary;

	if (job->inferred_percent > 0)
		writer_printf(out, "inferred: %.3g%% of the weight, from plain samples\n",
			      MAX(job->inferred_percent, 0.001));
	writer_text(out, "profile: ");
	if (!job->request.options.format->take)
		writer_printf(out, "%zu records on %zu functions, ",
			      job->profile.edges.count + job->profile.accesses.count,
			      job->profile.functions.count);
	writer_printf(out, "density %.1f, %.1f%% of the work unseen", readiness->density,
		      readiness->unseen_percent);
	if (readiness->is_ready)
		writer_text(out, "; ready");
	else if (readiness->times_more > 1)
		writer_printf(out, "; needs about %.1f times as much data", readiness->times_more);
	writer_text(out, "\n");
}

static int check_profile(struct export_job *job, struct diag *diag)
{
	const struct export_options *options = &job->request.options;
	bool is_checked = job->request.reader.open || job->request.sources->binary;
	int ret;

	if (!is_checked && options->min_density > 0)
		return diag_fail(diag, -EINVAL, "--min-density needs the binary and its symbols");
	if (is_checked && !options->format->take &&
	    !(options->format->is_raw ? job->traces.count : job->profile.edges.count))
		return diag_fail(
			diag, -ENODATA,
			"the export would be empty: no trace is a branch or crosses a block");
	ret = check_gates(job, diag);
	if (ret < 0)
		return ret;
	if (is_checked)
		describe_profile(job);
	else
		writer_text(&job->summary, "the traces are unchecked for want of the binary\n");
	return 0;
}

static void clear_job(struct export_job *job)
{
	profile_free(&job->profile);
	profile_free(&job->samples);
	vec_free(&job->traces);
	if (job->state)
		job->request.options.format->release(job->state);
	summary_free(&job->entries);
	writer_free(&job->summary);
	*job = (struct export_job){ .request = job->request };
}

/* Only a first round shows what is left out, and so how much the rest of a share must weigh. */
static int gather_with_shares(struct export_job *job, struct diag *diag)
{
	struct export_request *request = &job->request;
	int ret = gather_sources(job, diag);

	if (ret < 0 || !request->options.shares.count)
		return ret;
	ret = weights_check_shares(&request->options.shares, job->group_weights,
				   request->share_corrections, diag);
	if (ret <= 0)
		return ret;
	clear_job(job);
	return gather_sources(job, diag);
}

static int fill_job(struct export_job *job, struct diag *diag)
{
	const struct format *format = job->request.options.format;
	int ret = check_request(&job->request, diag);

	if (ret < 0)
		return ret;
	ret = gather_with_shares(job, diag);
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

int export_write_summary(const struct export_job *job, struct writer *out, struct diag *diag)
{
	const struct readiness *readiness = &job->readiness;

	return json_write(
		json_pack("{sb sf sf sf sf sf so so so so}", "is_ready", readiness->is_ready,
			  "times_more", readiness->times_more, "unseen_percent",
			  readiness->unseen_percent, "density", readiness->density,
			  "misfit_percent", fit_misfit_percent(&job->fit), "inferred_percent",
			  job->inferred_percent, "functions",
			  json_count(job->profile.functions.count), "records",
			  json_count(job->profile.edges.count + job->profile.accesses.count),
			  "sources", summary_json(&job->entries, true), "left_out",
			  summary_json(&job->entries, false)),
		out, diag);
}

void export_free(struct export_job *job)
{
	if (!job)
		return;
	clear_job(job);
	free(job);
}
