/* recording.c - perf.data and perf script text, as a mapped file and as a stream. */
#include <assert.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "fuzz.h"
#include "perf/attribute.h"
#include "perf/perf_data.h"
#include "perf/perf_script.h"
#include "perf/report.h"

static const struct recording_target *this_program(void)
{
	static struct recording_target target = { .path = "/proc/self/exe" };
	struct image *image;
	struct diag diag;

	if (!target.image) {
		if (image_open(target.path, &image, &diag) < 0 || !image->build_id.text[0])
			abort();
		target.image = image;
		target.id = image->build_id;
	}
	return &target;
}

/* Returns the summary, which is empty after a failure. */
static struct writer read_source(struct byte_stream *stream, enum recording_format format)
{
	struct recording_options options = { .target = this_program(), .keeps_partial = true };
	struct recording_report report = { 0 };
	struct trace_set traces = { 0 };
	struct writer summary = { 0 };
	struct aggregator aggregator;
	struct diag diag;

	aggregator_init(&aggregator, stream, &options, &report);
	if ((format == RECORDING_DATA ? perf_data_read : perf_script_read)(&aggregator, &diag) ==
	    0) {
		/* Every object is taken for this program, so no path in the input is opened. */
		vec_foreach (object, &aggregator.objects.all)
			(*object)->identity.build_id = options.target->id;
		if (attribute_counts(&aggregator, &traces, &diag) == 0)
			recording_report_write(&report, "input", &summary);
	}
	aggregator_free(&aggregator);
	recording_report_free(&report);
	trace_set_free(&traces);
	return summary;
}

static struct writer read_as_stream(const uint8_t *data, size_t size, enum recording_format format)
{
	int fd = memfd_create("input", 0);
	struct writer summary;
	struct byte_stream stream;
	struct diag diag;

	/* A file that is not at its start is read like a pipe. */
	if (fd < 0 || lseek(fd, 1, SEEK_SET) < 0 || file_write_all(fd, data, size) < 0 ||
	    lseek(fd, 1, SEEK_SET) < 0 || byte_stream_open(&stream, fd, &diag) < 0)
		abort();
	summary = read_source(&stream, format);
	byte_stream_close(&stream);
	close(fd);
	return summary;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	enum recording_format format = recording_probe(data, size);
	/* The fuzzer's own copy stands in for a mapping, so that a read past its end is seen. */
	struct byte_stream mapped = { .data = data,
				      .length = size,
				      .has_ended = true,
				      .is_mapped = true,
				      .size = size,
				      .buffer = (uint8_t *)data,
				      .released = SIZE_MAX };
	struct writer whole, streamed;

	if (format == RECORDING_NONE)
		return 0;
	whole = read_source(&mapped, format);
	streamed = read_as_stream(data, size, format);
	if (format == RECORDING_SCRIPT)
		assert(strcmp(writer_string(&whole), writer_string(&streamed)) == 0);
	writer_free(&whole);
	writer_free(&streamed);
	return 0;
}
