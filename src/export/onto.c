#include "export/onto.h"

/* Whether BOLT made @source of @input. */
static bool is_input_of(const struct binary *input, const struct export_source *source)
{
	const struct id *build_id = &source->binary->image->build_id;
	struct id wanted = *build_id->text ? id_across_bolt(build_id) : *build_id;

	return !input->image->is_bolted && id_equal(&input->image->build_id, &wanted);
}

/* The binary whose offsets the profile of @source has, or NULL. */
static const struct binary *old_binary(const struct binary *target,
				       const struct export_source *source)
{
	if (!source->binary->bat)
		return source->binary;
	if (source->original)
		return source->original;
	if (target && *source->binary->image->build_id.text && is_input_of(target, source))
		return target;
	return NULL;
}

int onto_check_original(const struct binary *target, const struct export_source *source,
			struct diag *diag)
{
	const struct id *build_id = &source->binary->image->build_id;
	const struct binary *old = old_binary(target, source);

	if (!old)
		return diag_fail(
			diag, -ENODATA,
			"%s is BOLTed, and its profile can be used only through its "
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
	return 0;
}

int onto_check_source(const struct binary *target, const struct export_source *source,
		      struct diag *diag)
{
	const struct arch *arch = source->binary->image->arch;

	if (arch != target->image->arch)
		return diag_fail(diag, -ERANGE, "%s is for %s, but the new build is for %s",
				 source->name, arch->name, target->image->arch->name);
	return onto_check_original(target, source, diag);
}

int onto_carry(const struct binary *target, const struct export_options *options,
	       const struct export_source *source, struct profile *profile,
	       struct match_report *report, struct diag *diag)
{
	double limit = options->min_match_percent;
	struct profile carried = { 0 };

	if (match_carry(profile, old_binary(target, source), target, &carried, report) < 0)
		return diag_nomem(diag);
	profile_free(profile);
	*profile = carried;
	if (report->total.functions && match_percent(report) < limit)
		return diag_fail(diag, -ERANGE,
				 "only %.1f%% of the profile of %s matches the new build, and "
				 "--min-match asks for %g%%; are they the same program?",
				 match_percent(report), source->name, limit);
	return 0;
}
