#include "perf/recording.h"

#include "perf/data.h"
#include "perf/link.h"
#include "perf/script.h"

enum recording_format recording_probe(const uint8_t *data, size_t length)
{
	if (data_probe(data, length))
		return RECORDING_DATA;
	return script_probe((const char *)data, MIN(length, RECORDING_PROBE_BYTES))
		       ? RECORDING_SCRIPT
		       : RECORDING_NONE;
}

bool recording_has_kept(const struct recording_report *report)
{
	vec_foreach (binary, &report->binaries)
		if (binary->counts.branches[FATE_KEPT] || binary->counts.samples[FATE_KEPT])
			return true;
	return false;
}

static int check_usable(const struct session *session, enum recording_format format,
			struct diag *diag)
{
	if (!session->report->sample_count)
		return diag_fail(diag, -ENODATA, "the recording holds no samples");
	if (!session->objects.all.count)
		return diag_fail(
			diag, -ENODATA, "the recording holds no mmap events%s",
			format == RECORDING_SCRIPT
				? "; run perf script with --show-mmap-events --show-task-events"
				: " of programs");
	return 0;
}

int recording_read(struct source *source, enum recording_format format,
		   const struct recording_options *options, struct trace_set *traces,
		   struct recording_report *report, struct diag *diag)
{
	struct session session;
	int ret;

	session_init(&session, source, options, report);
	ret = format == RECORDING_DATA ? data_read(&session, diag) : script_read(&session, diag);
	if (ret == 0)
		ret = check_usable(&session, format, diag);
	if (ret == 0)
		ret = link_session(&session, traces, diag);
	if (ret == 0 && !recording_has_kept(report))
		ret = diag_fail(diag, -ENODATA, "nothing in the recording could be kept");
	session_free(&session);
	return ret;
}

void recording_counts_add(struct recording_counts *sum, const struct recording_counts *part)
{
	for (size_t fate = 0; fate < FATE_COUNT; fate++) {
		sum->branches[fate] += part->branches[fate];
		sum->samples[fate] += part->samples[fate];
	}
}

void recording_report_free(struct recording_report *report)
{
	vec_foreach (binary, &report->binaries) {
		free(binary->path);
		free(binary->file);
	}
	vec_free(&report->binaries);
}
