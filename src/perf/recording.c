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

static int check_usable(const struct replay *replay, enum recording_format format,
			struct diag *diag)
{
	if (!replay->report->sample_count)
		return diag_fail(diag, -ENODATA, "the recording holds no samples");
	if (!replay->objects.all.count)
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
	struct replay replay;
	int ret;

	replay_init(&replay, source, options, report);
	ret = format == RECORDING_DATA ? data_read(&replay, diag) : script_read(&replay, diag);
	if (ret == 0)
		ret = check_usable(&replay, format, diag);
	if (ret == 0)
		ret = link_traces(&replay, traces, diag);
	if (ret == 0 && !recording_has_kept(report))
		ret = diag_fail(diag, -ENODATA, "nothing in the recording could be kept");
	replay_free(&replay);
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
