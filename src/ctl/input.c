#include "ctl/input.h"

#include "base/clock.h"
#include "base/text.h"
#include "ctl/infile.h"
#include "ctl/local.h"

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
					     .all_targets = input->all_targets,
					     .only_id = input->id,
					     .pids = pids.items,
					     .keeps_partial = input->options->keeps_partial,
					     .ignores_stacks = input->options->ignores_stacks,
					     .cgroups = input->cgroups,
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

static int read_text(const struct input *input, const struct infile *file, struct trace_set *traces,
		     struct preagg_totals *totals, struct diag *diag)
{
	struct fdata_source unread = infile_unread(file);
	struct preagg_source text = { unread.fd, unread.head, unread.head_length, input->id };

	return preagg_read(&text, traces, totals, diag);
}

/* NULL when out of memory. */
static struct fdata_sum *sum_for(struct fdata_sums *sums, const struct fdata_header *header)
{
	struct fdata_sum *sum;

	vec_foreach (known, sums)
		if (memcmp(fdata_sum_header(*known), header, sizeof(*header)) == 0)
			return *known;
	if (vec_reserve(sums, 1) < 0)
		return NULL;
	sum = fdata_sum_new(header);
	if (sum)
		sums->items[sums->count++] = sum;
	return sum;
}

static int read_fdata(const struct input *input, const struct infile *file,
		      const struct fdata_header *header, struct diag *diag)
{
	struct fdata_source source = infile_unread(file);
	struct fdata_sum *sum;

	if (!input->image)
		return diag_fail(diag, -EUSAGE,
				 "%s is fdata, whose names need the ELF file; give --binary ELF",
				 file->name);
	if (input->image->is_bolted)
		return diag_fail(
			diag, -EINVAL,
			"fdata describes the file that llvm-bolt reads, and %s is one that "
			"it wrote; name the original",
			input->elf_path);
	sum = sum_for(input->fdata, header);
	return sum ? fdata_sum_read(sum, 0, &source, diag) : diag_nomem(diag);
}

static int read_content(const struct input *input, struct infile *file, struct trace_set *traces,
			struct input_result *result, struct diag *diag)
{
	struct byte_stream *stream = &file->stream;
	enum recording_format format = recording_probe(stream->data, stream->length);
	struct fdata_header header;
	bool is_fdata;

	result->is_empty = !stream->length;
	if (result->is_empty)
		fprintf(stderr, "warning: %s is empty\n", file->name);
	if (format != RECORDING_NONE) {
		file->may_be_cut = input->options->keeps_partial;
		return read_recording(input, stream, format, file->name, traces, &result->recording,
				      diag);
	}
	is_fdata = fdata_probe(stream->data, stream->length, &header);
	if (input->options->pids.count)
		return diag_fail(diag, -EINVAL, "--pid cannot apply to %s",
				 is_fdata ? "fdata" : "pre-aggregated text");
	if (is_fdata)
		return read_fdata(input, file, &header, diag);
	return read_text(input, file, traces, &result->text, diag);
}

int input_read(const struct input *input, const char *path, struct trace_set *traces,
	       struct input_result *result, struct diag *diag)
{
	struct infile file;
	int ret = infile_open(&file, input->copy ? input->copy : path, diag);

	if (input->copy)
		file.name = infile_name(path);
	if (ret == 0)
		ret = read_content(input, &file, traces, result, diag);
	return infile_close(&file, ret, diag);
}

static int place_sums(const struct input *input, const struct binary *binary,
		      struct trace_set *traces, struct diag *diag)
{
	struct retrace_totals totals = { 0 };

	vec_foreach (sum, input->fdata)
		if (fdata_retrace(*sum, binary, input->id, traces, &totals) < 0)
			return diag_nomem(diag);
	if (totals.misfits <= 0)
		return 0;
	fprintf(stderr, "warning: %.3g%% of the fdata's counts do not fit the binary",
		percent_of(totals.misfits, totals.total));
	text_sanitize(totals.missing_name);
	if (*totals.missing_name)
		fprintf(stderr, ", which has no function '%s'", totals.missing_name);
	fputc('\n', stderr);
	return 0;
}

int input_place_fdata(const struct input *input, const struct binary *binary,
		      struct trace_set *traces, struct diag *diag)
{
	struct binary *opened = NULL;
	int ret;

	if (!input->fdata->count)
		return 0;
	ret = binary ? 0 : local_open(input->elf_path, NULL, &opened, diag);
	if (ret == -ENODATA)
		return diag_fail(
			diag, ret,
			"fdata names functions, so --binary needs both code and symbols, and %s lacks one; give it the unstripped file",
			input->elf_path);
	if (ret < 0)
		return ret;
	ret = place_sums(input, binary ? binary : opened, traces, diag);
	binary_close(opened);
	return ret;
}

void input_free_fdata(struct fdata_sums *sums)
{
	vec_foreach (sum, sums)
		fdata_sum_free(*sum);
	vec_free(sums);
}
