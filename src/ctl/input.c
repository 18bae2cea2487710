#include "ctl/input.h"

#include "base/clock.h"

enum {
	MAX_PIDS = 1024,
	BAR_COLUMNS = 40,
	INTERVAL_MS = 100,
};

/* A progress bar on standard error, if that is a terminal and the wait is long. */
struct progress {
	bool is_wanted, is_shown;
	int64_t next_ms;
};

struct pid_list {
	uint32_t items[MAX_PIDS];
	size_t count;
};

/* Each --pid takes a list with commas, as perf's does. */
static int parse_pids(const struct text_list *given, struct pid_list *pids, struct diag *diag)
{
	pids->count = 0;
	vec_foreach (list, given) {
		char *end;

		for (const char *at = *list;; at = end + 1) {
			unsigned long pid = strtoul(at, &end, 10);

			if (end == at || (*end && *end != ',') || pid > INT32_MAX)
				return diag_fail(diag, -EUSAGE, "--pid: '%s' is not a list of PIDs",
						 *list);
			if (pids->count == MAX_PIDS)
				return diag_fail(diag, -EUSAGE, "--pid: more than %d PIDs",
						 MAX_PIDS);
			pids->items[pids->count++] = (uint32_t)pid;
			if (!*end)
				break;
		}
	}
	return 0;
}

/* @context is a struct progress. Without @total_bytes there is a count and no bar. */
static void progress_show(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
	struct progress *progress = context;
	double percent = percent_of((double)done_bytes, (double)total_bytes);
	char bar[BAR_COLUMNS + 1] = "";

	if (!progress->is_wanted || clock_ms() < progress->next_ms)
		return;
	progress->next_ms = clock_ms() + INTERVAL_MS;
	progress->is_shown = true;
	memset(bar, '#', (size_t)(percent * BAR_COLUMNS / 100));
	if (total_bytes)
		fprintf(stderr, "\r[%-*s] %3.0f%% of %.0f MB", BAR_COLUMNS, bar, percent,
			(double)total_bytes / 1e6);
	else
		fprintf(stderr, "\rread %.0f MB", (double)done_bytes / 1e6);
}

static void print_summary(const struct recording_report *report, const char *name)
{
	int fd = STDERR_FILENO;
	struct writer out = writer_to_fd(&fd);

	recording_report_write(report, name, &out);
	writer_flush(&out);
	writer_free(&out);
}

static int read_recording(const struct input *input, struct byte_stream *stream,
			  enum recording_format format, const char *name, struct trace_set *traces,
			  struct recording_report *report, struct diag *diag)
{
	struct recording_target target = { .path = input->elf_path,
					   .image = input->image,
					   .ignores_build_id = input->options->ignores_build_id };
	struct progress progress = { .is_wanted = isatty(STDERR_FILENO),
				     .next_ms = clock_ms() + INTERVAL_MS };
	struct pid_list pids;
	struct recording_options options = { .target = input->image ? &target : NULL,
					     .only_id = input->id,
					     .pids = pids.items,
					     .keeps_partial = input->options->keeps_partial,
					     .progress = progress_show,
					     .context = &progress };
	int ret = parse_pids(&input->options->pids, &pids, diag);

	if (ret < 0)
		return ret;
	options.pid_count = pids.count;
	if (input->image)
		target.id = *input->id;
	ret = recording_read(stream, format, &options, traces, report, diag);
	if (progress.is_shown)
		fputs("\r\033[K", stderr);
	if (report->is_complete)
		print_summary(report, name);
	return ret;
}

static int read_text(const struct input *input, const struct byte_stream *stream,
		     struct trace_set *traces, struct preagg_totals *totals, struct diag *diag)
{
	struct preagg_source text = { .fd = stream->fd, .binary = input->id };

	if (input->options->pids.count)
		return diag_fail(diag, -EINVAL, "--pid cannot apply to pre-aggregated text");
	/* Mapping a file reads nothing from its descriptor. */
	if (!stream->is_mapped) {
		text.head = stream->data;
		text.head_length = stream->length;
	}
	return preagg_read(&text, traces, totals, diag);
}

/* Names the files that are given by mistake, which would fail as bad text. */
static int refuse_other_formats(const struct byte_stream *stream, struct diag *diag)
{
	static const struct {
		const char *magic, *advice;
	} formats[] = {
		{ "\177ELF", "is an ELF file, not a recording" },
		{ "\x1f\x8b", "is compressed; pipe it through zcat" },
		{ "\x28\xb5\x2f\xfd", "is compressed; pipe it through zstdcat" },
		{ "\3757zXZ", "is compressed; pipe it through xzcat" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		size_t length = strlen(formats[i].magic);

		if (stream->length >= length && memcmp(stream->data, formats[i].magic, length) == 0)
			return diag_fail(diag, -EINVAL, "this %s", formats[i].advice);
	}
	return 0;
}

int input_read(const struct input *input, const char *path, struct trace_set *traces,
	       struct input_result *result, struct diag *diag)
{
	bool is_stdin = strcmp(path, "-") == 0;
	const char *name = is_stdin ? "standard input" : path;
	int fd = is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
	enum recording_format format;
	struct byte_stream stream;
	int ret;

	if (fd < 0)
		return diag_errno(diag, "cannot open %s", path);
	ret = byte_stream_open(&stream, fd, diag);
	if (ret < 0)
		goto out;
	ret = byte_stream_fill(&stream, RECORDING_PROBE_BYTES, diag);
	if (ret < 0)
		goto out;
	ret = refuse_other_formats(&stream, diag);
	if (ret < 0)
		goto out;
	result->is_empty = !stream.length;
	if (result->is_empty)
		fprintf(stderr, "warning: %s is empty\n", name);
	format = recording_probe(stream.data, stream.length);
	if (format == RECORDING_NONE)
		ret = read_text(input, &stream, traces, &result->text, diag);
	else
		ret = read_recording(input, &stream, format, name, traces, &result->recording,
				     diag);
out:
	byte_stream_close(&stream);
	if (!is_stdin)
		close(fd);
	return ret < 0 && ret != -EUSAGE ? diag_wrap(diag, ret, "%s", name) : ret;
}
