#include "fleet/verdict.h"

const struct verdict_words verdict_words[PROFILE_VERDICTS] = {
	[PROFILE_UNCHECKED] = { "unchecked", "Not checked yet", "" },
	[PROFILE_READY] = { "ready", "Ready for BOLT", "good" },
	[PROFILE_THIN] = { "thin", "Needs more data", "poor" },
	[PROFILE_NO_RUNS] = { "no-runs", "Has no runs", "poor" },
	[PROFILE_MISFIT] = { "misfit", "Does not fit", "bad" },
	[PROFILE_NO_FILE] = { "no-file", "Lacks a file", "bad" },
	[PROFILE_UNUSABLE] = { "unusable", "Cannot be used", "bad" },
	[PROFILE_NONE] = { "none", "No traces", "" },
};

static enum verdict_kind kind_of(const struct export_job *job)
{
	double limit = options_default().export.max_misfit_percent, unfit = 0;

	/* An export leaves out what does not fit, and fails if that is most. */
	vec_foreach (entry, &job->entries)
		unfit += entry->is_used && entry->misfit_percent > limit ? entry->weight : 0;
	if (unfit > summary_weight(&job->entries, true) / 2 ||
	    fit_misfit_percent(&job->fit) > limit)
		return PROFILE_MISFIT;
	if (job->readiness.is_ready)
		return PROFILE_READY;
	return job->readiness.times_more > 1 ? PROFILE_THIN : PROFILE_NO_RUNS;
}

struct verdict verdict_of_job(const struct export_job *job)
{
	return (struct verdict){ kind_of(job), job->readiness, summary_lacks_file(&job->entries) };
}

struct verdict verdict_of_failure(int error)
{
	switch (error) {
	case -ERANGE:
		return (struct verdict){ .kind = PROFILE_MISFIT };
	case -ENOPKG:
		return (struct verdict){ .kind = PROFILE_NO_FILE, .lacks_file = true };
	case -ENODATA:
	case -ENOEXEC:
	case -EINVAL:
	case -EBADMSG:
		return (struct verdict){ .kind = PROFILE_UNUSABLE };
	default:
		return (struct verdict){ .kind = PROFILE_UNCHECKED };
	}
}
