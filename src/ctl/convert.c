/* convert.c - lbrctl convert: an export straight from files, with no daemon. */
#include "ctl/convert.h"

#include "base/outfile.h"
#include "base/parallel.h"
#include "binary/disasm.h"
#include "ctl/input.h"
#include "ctl/local.h"
#include "export/export.h"

struct settings {
	struct text_list profiles;
	const char *symbols;
	const char *original;
};

static const struct command_option options[] = {
	{ "profile", 'p', "FILE", "what was recorded; may be repeated", option_list,
	  offsetof(struct settings, profiles) },
	LOCAL_SYMBOLS_OPTION(offsetof(struct settings, symbols)),
	{ "original", 0, "ELF", "what a BOLTed ELF was made from; --onto needs it", option_text,
	  offsetof(struct settings, original) },
	{ 0 },
};

struct conversion {
	const struct invocation *invocation;
	const struct convert_rules *rules;
	struct input input;
	struct fdata_sums fdata;
	struct image *image; /* for reading the profiles while the binary is being opened */
	struct binary *binary, *original, *onto;
	struct trace_set traces;
	struct export_source source;
};

static int open_binaries(struct conversion *conversion, struct diag *diag)
{
	const struct invocation *invocation = conversion->invocation;
	const struct settings *settings = invocation->settings;
	__auto_type open_source =
		invocation->options.export.format->take ? local_open_with_lines : local_open;
	int ret =
		open_source(invocation->operands[0], settings->symbols, &conversion->binary, diag);

	if (ret < 0)
		return ret;
	if (settings->original)
		ret = open_source(settings->original, local_folder(settings->symbols),
				  &conversion->original, diag);
	if (ret < 0 || !invocation->options.onto)
		return ret;
	return local_open(invocation->options.onto, NULL, &conversion->onto, diag);
}

static int read_profile(struct conversion *conversion, const char *path, struct diag *diag)
{
	struct input_result result = { 0 };
	struct trace_set traces = { 0 };
	int ret = input_read(&conversion->input, path, &traces, &result, diag);

	recording_report_free(&result.recording);
	if (trace_set_absorb(&conversion->traces, &traces) < 0 && ret == 0)
		return diag_nomem(diag);
	return ret;
}

static int read_profiles(struct conversion *conversion, struct diag *diag)
{
	const struct invocation *invocation = conversion->invocation;
	const struct settings *settings = invocation->settings;

	conversion->input = (struct input){ .options = &invocation->input,
					    .elf_path = invocation->operands[0],
					    .image = conversion->image,
					    .id = &conversion->source.id,
					    .fdata = &conversion->fdata };
	conversion->source.id = image_id(conversion->image);
	vec_foreach (path, &settings->profiles) {
		int ret = read_profile(conversion, *path, diag);

		if (ret < 0)
			return ret;
	}
	return 0;
}

/* The search for jump tables would otherwise wait for this, on all cores. */
static int load_decoder(struct conversion *conversion, struct diag *diag UNUSED)
{
	if (conversion->image->arch->match_jump_table)
		disasm_load();
	return 0;
}

struct step {
	int (*run)(struct conversion *conversion, struct diag *diag);
	struct conversion *conversion;
	struct diag diag;
	int result;
};

static int run_step(void *steps, size_t index, unsigned worker UNUSED)
{
	struct step *step = (struct step *)steps + index;

	step->result = step->run(step->conversion, &step->diag);
	return step->result;
}

/* A pipe may flow for hours and cannot be read again, so it waits until all else is known good. */
static bool are_all_files(const struct text_list *paths)
{
	struct stat status;

	vec_foreach (path, paths)
		if (strcmp(*path, "-") == 0 || stat(*path, &status) < 0 || !S_ISREG(status.st_mode))
			return false;
	return true;
}

static int read_inputs(struct conversion *conversion, struct diag *diag)
{
	const struct settings *settings = conversion->invocation->settings;
	const char *path = conversion->invocation->operands[0];
	struct step steps[] = { { .run = open_binaries, .conversion = conversion },
				{ .run = read_profiles, .conversion = conversion },
				{ .run = load_decoder, .conversion = conversion } };
	int ret = image_open(path, &conversion->image, diag);

	if (ret < 0)
		return diag_wrap(diag, ret, "%s", path);
	if (are_all_files(&settings->profiles))
		parallel_for(ARRAY_SIZE(steps), run_step, steps);
	else if (run_step(steps, 0, 0) == 0)
		run_step(steps, 1, 0);
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		if (steps[i].result < 0) {
			*diag = steps[i].diag;
			return steps[i].result;
		}
	}
	ret = input_place_fdata(&conversion->input, conversion->binary, &conversion->traces, diag);
	if (ret < 0)
		return ret;
	ret = conversion->rules->choose ? conversion->rules->choose(&conversion->traces, diag) : 0;
	if (ret < 0)
		return ret;
	conversion->source.name = basename(path);
	conversion->source.binary = conversion->binary;
	conversion->source.original = conversion->original;
	return export_source_add_set(&conversion->source, &conversion->traces) < 0
		       ? diag_nomem(diag)
		       : 0;
}

static int write_summary(const struct export_job *job, const char *path, struct diag *diag)
{
	struct outfile file;
	struct writer out = writer_to_fd(&file.fd);
	int ret = outfile_open(&file, path, diag);

	if (ret < 0)
		goto out;
	ret = export_write_summary(job, &out, diag);
	if (ret < 0)
		goto out;
	ret = writer_finish(&out, diag);
	if (ret < 0)
		goto out;
	ret = outfile_commit(&file, diag);
out:
	writer_free(&out);
	outfile_close(&file);
	return ret;
}

static int write_output(const struct conversion *conversion, const struct invocation *invocation,
			struct outfile *file, struct diag *diag)
{
	struct export_request request = { .options = invocation->options.export,
					  .sources = &conversion->source,
					  .source_count = 1,
					  .onto = conversion->onto };
	struct writer out = writer_to_fd(&file->fd);
	struct export_job *job = NULL;
	int ret = export_prepare(&request, &job, diag);

	if (ret == -ENODATA && conversion->rules->allows_empty) {
		fprintf(stderr, "warning: %s\n", diag->text);
		return outfile_commit(file, diag);
	}
	if (ret < 0)
		return ret;
	ret = export_write(job, &out, diag);
	if (ret < 0)
		goto out;
	ret = invocation->summary ? write_summary(job, invocation->summary, diag) : 0;
	if (ret < 0)
		goto out;
	ret = outfile_commit(file, diag);
	if (ret < 0)
		goto out;
	fputs(job->summary.data, stderr);
out:
	writer_free(&out);
	export_free(job);
	return ret;
}

int convert_files(const struct invocation *invocation, const struct convert_rules *rules,
		  struct diag *diag)
{
	const struct settings *settings = invocation->settings;
	struct conversion conversion = { .invocation = invocation, .rules = rules };
	struct outfile file;
	int ret;

	if (!settings->profiles.count)
		return diag_fail(diag, -EUSAGE, "name a profile with -p FILE");
	ret = outfile_open(&file, invocation->output, diag);
	if (ret < 0)
		goto out;
	ret = read_inputs(&conversion, diag);
	if (ret < 0)
		goto out;
	ret = write_output(&conversion, invocation, &file, diag);
out:
	input_free_fdata(&conversion.fdata);
	vec_free(&conversion.source.series);
	trace_set_free(&conversion.traces);
	binary_close(conversion.onto);
	binary_close(conversion.original);
	binary_close(conversion.binary);
	image_close(conversion.image);
	outfile_close(&file);
	return ret;
}

static int run(const struct invocation *invocation, struct diag *diag)
{
	return convert_files(invocation, &(struct convert_rules){ 0 }, diag);
}

const struct command command_convert = {
	.name = "convert",
	.operands = "ELF",
	.min_operands = 1,
	.max_operands = 1,
	.summary = "turn recordings into a profile, with no daemon",
	.example = "convert ./app -p perf.data -o app.fdata",
	.takes = TAKES_INPUT | TAKES_CONVERT | TAKES_OUTPUT | TAKES_SUMMARY,
	.options = options,
	.settings_bytes = sizeof(struct settings),
	.run = run,
};
