/* convert.c - lbrctl convert: an export straight from files, with no daemon. */
#include <stdio.h>

#include "base/outfile.h"
#include "ctl/input.h"
#include "render/export.h"

struct settings {
	struct text_list profiles;
	const char *symbols;
	const char *original;
};

static const struct command_option options[] = {
	{ "profile", 'p', "FILE", "what was recorded; may be repeated", option_list,
	  offsetof(struct settings, profiles) },
	{ "symbols", 0, "FILE", "the debug or unstripped file of a stripped ELF", option_text,
	  offsetof(struct settings, symbols) },
	{ "original", 0, "ELF", "what a BOLTed ELF was made from; --onto needs it", option_text,
	  offsetof(struct settings, original) },
	{ 0 },
};

struct conversion {
	struct binary *binary, *original, *onto;
	struct trace_set traces;
	struct export_source source;
};

static int open_binary(const char *path, const char *symbols, struct binary **out,
		       struct diag *diag)
{
	int ret = path ? binary_open(path, symbols, out, diag) : 0;

	if (ret < 0 && symbols)
		return diag_wrap(diag, ret, "%s with %s", path, symbols);
	return ret < 0 ? diag_wrap(diag, ret, "%s", path) : 0;
}

static int read_profile(struct conversion *conversion, const struct invocation *invocation,
			const char *path, struct diag *diag)
{
	struct input input = { .options = &invocation->input,
			       .elf_path = invocation->operands[0],
			       .image = conversion->binary->image,
			       .id = &conversion->source.id };
	struct input_result result = { 0 };
	int ret = input_read(&input, path, &conversion->traces, &result, diag);

	input_result_free(&result);
	return ret;
}

static int read_inputs(struct conversion *conversion, const struct invocation *invocation,
		       struct diag *diag)
{
	const struct settings *settings = invocation->settings;
	const char *path = invocation->operands[0];
	int ret = open_binary(path, settings->symbols, &conversion->binary, diag);

	if (ret == 0)
		ret = open_binary(settings->original, NULL, &conversion->original, diag);
	if (ret == 0)
		ret = open_binary(invocation->onto, NULL, &conversion->onto, diag);
	if (ret < 0)
		return ret;
	conversion->source = (struct export_source){
		.name = basename(path),
		.id = image_id(conversion->binary->image),
		.binary = conversion->binary,
		.original = conversion->original,
		.traces = &conversion->traces,
	};
	vec_foreach (profile, &settings->profiles)
		if (ret == 0)
			ret = read_profile(conversion, invocation, *profile, diag);
	return ret;
}

static int write_output(const struct conversion *conversion, const struct invocation *invocation,
			struct outfile *file, struct diag *diag)
{
	struct export_request request = { invocation->export, &conversion->source, 1,
					  conversion->onto };
	struct writer out = writer_to_fd(&file->fd);
	struct export_job *job = NULL;
	int ret = export_prepare(&request, &job, diag);

	if (ret == 0)
		ret = export_write(job, &out, diag);
	if (ret == 0)
		ret = outfile_commit(file, diag);
	if (ret == 0)
		fputs(job->summary.data, stderr);
	writer_free(&out);
	export_free(job);
	return ret;
}

static int run(const struct invocation *invocation, struct diag *diag)
{
	const struct settings *settings = invocation->settings;
	struct conversion conversion = { 0 };
	struct outfile file;
	int ret;

	if (!settings->profiles.count)
		return diag_fail(diag, -EUSAGE, "name a profile with -p FILE");
	ret = outfile_open(&file, invocation->output, diag);
	if (ret == 0)
		ret = read_inputs(&conversion, invocation, diag);
	if (ret == 0)
		ret = write_output(&conversion, invocation, &file, diag);
	trace_set_free(&conversion.traces);
	binary_close(conversion.onto);
	binary_close(conversion.original);
	binary_close(conversion.binary);
	outfile_close(&file);
	return ret;
}

const struct command command_convert = {
	.name = "convert",
	.operands = "ELF",
	.min_operands = 1,
	.max_operands = 1,
	.summary = "turn recordings into a profile, with no daemon",
	.example = "convert ./app -p perf.data -o app.fdata",
	.takes = TAKES_INPUT | TAKES_EXPORT | TAKES_ONTO | TAKES_OUTPUT,
	.options = options,
	.settings_bytes = sizeof(struct settings),
	.run = run,
};
