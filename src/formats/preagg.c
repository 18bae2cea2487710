/* preagg.c - the summed traces as text again, for perf2bolt or another daemon. */
#include "trace/preagg.h"

#include "formats/formats.h"

static int write_preagg(const struct export_job *job, struct writer *out, struct diag *diag UNUSED)
{
	struct trace_key key = { .kind = job->kind };

	memccpy(key.event, job->event, '\0', sizeof(key.event) - 1);
	preagg_write(&key, job->traces.items, job->traces.count, PREAGG_PERF2BOLT, out);
	return 0;
}

const struct format format_preagg = {
	.name = "preagg",
	.media_type = "text/plain",
	.is_raw = true,
	.is_recorded = true,
	.binary_is_optional = true,
	.write = write_preagg,
};
