#include "export/onto.h"

#include "match/match.h"

/* Whether BOLT made @source of @input. */
static bool is_input_of(const struct binary *input, const struct export_source *source)
{
	const struct id *build_id = &source->binary->image->build_id;
	struct id wanted = *build_id->text ? id_across_bolt(build_id) : *build_id;

	return !input->image->is_bolted && id_equal(&input->image->build_id, &wanted);
}

/* The binary whose offsets the profile of @source has, or NULL. */
static const struct binary *old_binary(const struct export_request *request,
				       const struct export_source *source)
{
	if (!source->binary->bat)
		return source->binary;
	if (source->original)
		return source->original;
	if (*source->binary->image->build_id.text && is_input_of(request->onto, source))
		return request->onto;
	return NULL;
}

static int check_source(const struct export_request *request, const struct export_source *source,
			struct diag *diag)
{
	const struct id *build_id = &source->binary->image->build_id;
	const struct binary *old = old_binary(request, source);

	if (!old)
		return diag_fail(
			diag, -ENODATA,
			"%s is BOLTed, and its profile can be carried only through its "
			"original, %s; give that to 'lbrctl add', or to convert's --original",
			source->name,
			*build_id->text ? id_across_bolt(build_id).text : "which has no build-id");
	if (source->binary->bat && !is_input_of(old, source))
		return diag_fail(diag, -EINVAL,
				 "the original given for %s is not what BOLT made it of: their "
				 "build-ids do not belong together",
				 source->name);
	return 0;
}

int onto_check(const struct export_request *request, struct diag *diag)
{
	if (request->options.format->skips_bat)
		return diag_fail(
			diag, -EINVAL,
			"%s shows the code that ran, and cannot be carried onto another build",
			request->options.format->name);
	if (request->onto->image->is_bolted)
		return diag_fail(
			diag, -EINVAL,
			"the new build is BOLTed; name the file that llvm-bolt is to read");
	for (size_t i = 0; i < request->source_count; i++) {
		int ret = check_source(request, &request->sources[i], diag);

		if (ret < 0)
			return ret;
	}
	return 0;
}

static int carry(struct export_job *job, const struct export_source *source,
		 const struct profile *profile, struct profile *carried, struct diag *diag)
{
	const struct binary *old = old_binary(&job->request, source), *new = job->request.onto;
	double limit = job->request.options.min_match_percent;
	struct match_report report;

	if (old->image->arch != new->image->arch)
		return diag_fail(diag, -ERANGE, "%s is for %s, but the new build is for %s",
				 source->name, old->image->arch->name, new->image->arch->name);
	if (match_carry(profile, old, new, carried, &report) < 0)
		return diag_nomem(diag);
	if (report.total.functions && match_percent(&report) < limit)
		return diag_fail(diag, -ERANGE,
				 "only %.1f%% of the profile of %s matches the new build, and "
				 "--min-match asks for %g%%; are they the same program?",
				 match_percent(&report), source->name, limit);
	match_describe(&report, &job->summary);
	return 0;
}

int onto_carry(struct export_job *job, const struct export_source *source, struct profile *profile,
	       struct diag *diag)
{
	struct profile carried = { 0 };
	int ret = carry(job, source, profile, &carried, diag);

	if (ret < 0)
		profile_free(&carried);
	profile_free(profile);
	*profile = carried;
	if (ret != -ERANGE || job->request.source_count == 1)
		return ret;
	writer_printf(&job->summary, "left out: %s\n", diag->text);
	return 0;
}

int onto_finish(const struct export_job *job, struct diag *diag)
{
	if (job->request.source_count == 1 || job->profile.functions.count)
		return 0;
	return diag_fail(
		diag, -ERANGE,
		"none of the %zu earlier builds matches the new one; name one, such as %s, "
		"to see why",
		job->request.source_count, job->request.sources->id.text);
}
