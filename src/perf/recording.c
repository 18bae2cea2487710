#include "perf/recording.h"

#include "perf/attribute.h"
#include "perf/perf_data.h"
#include "perf/perf_script.h"

int recording_fill_probe(struct byte_stream *stream, struct diag *diag)
{
	int ret = byte_stream_fill(stream, sizeof(uint64_t), diag);

	if (ret < 0 || perf_data_probe(stream->data, stream->length))
		return ret;
	return byte_stream_fill(stream, RECORDING_PROBE_BYTES, diag);
}

enum recording_format recording_probe(const uint8_t *data, size_t length)
{
	if (perf_data_probe(data, length))
		return RECORDING_DATA;
	return perf_script_probe((const char *)data, MIN(length, RECORDING_PROBE_BYTES))
		       ? RECORDING_SCRIPT
		       : RECORDING_NONE;
}

static int read_all(struct aggregator *aggregator, enum recording_format format,
		    struct trace_set *traces, struct diag *diag)
{
	const struct recording_target *target = aggregator->options->target;
	int ret = format == RECORDING_DATA ? perf_data_read(aggregator, diag)
					   : perf_script_read(aggregator, diag);

	if (ret < 0)
		return ret;
	if (!aggregator->report->sample_count)
		return diag_fail(diag, -ENODATA, "the recording holds no samples");
	if (target && target->image->is_kernel && !aggregator->kernel.address)
		return diag_fail(
			diag, -ENODATA,
			"the recording does not say where the kernel was loaded; record with "
			"kernel.kptr_restrict=0, and give perf script --show-mmap-events");
	if (!aggregator->objects.all.count)
		return diag_fail(
			diag, -ENODATA, "the recording holds no mmap events%s",
			format == RECORDING_SCRIPT
				? "; run perf script with --show-mmap-events --show-task-events"
				: " of programs");
	ret = attribute_counts(aggregator, traces, diag);
	if (ret < 0)
		return ret;
	if (!recording_has_kept(aggregator->report))
		return diag_fail(diag, -ENODATA, "nothing in the recording could be kept");
	return 0;
}

int recording_read(struct byte_stream *stream, enum recording_format format,
		   const struct recording_options *options, struct trace_set *traces,
		   struct recording_report *report, struct diag *diag)
{
	struct trace_set own = { 0 };
	struct aggregator aggregator;
	int ret;

	aggregator_init(&aggregator, stream, options, report);
	ret = read_all(&aggregator, format, &own, diag);
	aggregator_free(&aggregator);
	if (ret == 0 && trace_set_absorb(traces, &own) < 0)
		ret = diag_nomem(diag);
	if (ret == 0 && options->cgroups && cgroup_labels_absorb(options->cgroups) < 0)
		ret = diag_nomem(diag);
	trace_set_free(&own);
	return ret;
}
