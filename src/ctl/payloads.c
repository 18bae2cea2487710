#include "ctl/payloads.h"

#include "base/file.h"
#include "ctl/infile.h"

static int add_target(struct payloads *payloads, const char *path, struct diag *diag)
{
	struct recording_target target = { .path = path,
					   .ignores_build_id =
						   payloads->options->ignores_build_id };
	struct image *image;
	int ret = image_open(path, &image, diag);

	if (ret < 0)
		return diag_wrap(diag, ret, "%s", path);
	target.image = image;
	target.id = image_id(image);
	if (vec_push(&payloads->targets, target) < 0) {
		image_close(image);
		return diag_nomem(diag);
	}
	if (!*target.id.text)
		return diag_fail(diag, -EINVAL,
				 "%s: a debug file without a build-id names no binary", path);
	for (size_t i = 0; i + 1 < payloads->targets.count; i++)
		if (id_equal(&payloads->targets.items[i].id, &target.id))
			return diag_fail(diag, -EUSAGE, "%s and %s are the same binary",
					 payloads->targets.items[i].path, path);
	return 0;
}

static int identify(struct payloads *payloads, struct diag *diag)
{
	const struct payload_settings *settings = payloads->settings;

	if (*settings->id.text && settings->binaries.count)
		return diag_fail(diag, -EUSAGE, "give --binary or --binary-id, not both");
	if (*settings->id.text)
		return vec_push(&payloads->targets,
				(struct recording_target){ .id = settings->id }) < 0
			       ? diag_nomem(diag)
			       : 0;
	vec_foreach (path, &settings->binaries) {
		int ret = add_target(payloads, *path, diag);

		if (ret < 0)
			return ret;
	}
	return 0;
}

/* Records without any address say nothing of any binary, and are dropped. */
static int refuse_unnamed(struct trace_set *set, const char *path, struct diag *diag)
{
	for (size_t i = 0; i < set->count; i++) {
		struct trace_list *traces = &set->items[i]->traces;

		if (*set->items[i]->key.binary.text)
			continue;
		vec_foreach (trace, traces)
			if (trace_is_address(trace->branch) || trace_is_address(trace->from) ||
			    trace_is_address(trace->to))
				return diag_fail(
					diag, -EUSAGE,
					"%s has records that name no binary; give --binary ELF or --binary-id ID",
					path);
		traces->count = 0;
	}
	return 0;
}

static struct input input_for(struct payloads *payloads, const struct recording_target *target)
{
	struct input input = { .options = payloads->options,
			       .all_targets = &payloads->targets,
			       .cgroups = &payloads->cgroups,
			       .fdata = &payloads->fdata };

	if (target) {
		input.elf_path = target->path;
		input.image = target->image;
		input.id = &target->id;
	}
	return input;
}

/* @target and @copy may be NULL. Once the file could be read, its result is the last of the push.
 */
static int read_for(struct payloads *payloads, const struct recording_target *target,
		    const char *path, const char *copy, struct trace_set *traces, struct diag *diag)
{
	struct input input = input_for(payloads, target);
	struct input_result *result;

	if (vec_push(&payloads->results, (struct input_result){ 0 }) < 0)
		return diag_nomem(diag);
	result = &payloads->results.items[payloads->results.count - 1];
	input.copy = copy;
	return input_read(&input, path, traces, result, diag);
}

static const struct input_result *last_result(const struct payloads *payloads)
{
	return &payloads->results.items[payloads->results.count - 1];
}

static bool is_target(const struct payloads *payloads, const struct id *id)
{
	vec_foreach (target, &payloads->targets)
		if (id_equal(&target->id, id) || id_equal(&target->image->build_id, id))
			return true;
	return false;
}

/* With several binaries, a record of text must say which one it is about. */
static int read_text_for_all(struct payloads *payloads, const char *path, const char *copy,
			     struct trace_set *traces, struct diag *diag)
{
	int ret;

	trace_set_free(traces);
	if (payloads->fdata.count)
		return diag_fail(diag, -EUSAGE,
				 "%s is fdata, which is about one binary; give one --binary",
				 infile_name(path));
	ret = read_for(payloads, NULL, path, copy, traces, diag);
	vec_foreach (group, traces) {
		if (!*(*group)->key.binary.text || is_target(payloads, &(*group)->key.binary))
			continue;
		payloads->foreign += (*group)->traces.count;
		(*group)->traces.count = 0;
	}
	return ret;
}

static bool has_kept_since(const struct payloads *payloads, size_t first_result)
{
	for (size_t i = first_result; i < payloads->results.count; i++)
		if (recording_has_kept(&payloads->results.items[i].recording))
			return true;
	return false;
}

/* Whether a read failed only since its binary did not run, or another build of it did. */
static bool did_not_run(const struct payloads *payloads, int error)
{
	return error == -ESTALE ||
	       (error == -ENODATA && last_result(payloads)->recording.is_complete);
}

/* Reads the file once for each binary. It is enough that one of them ran. */
static int read_for_all(struct payloads *payloads, const char *path, const char *copy,
			struct trace_set *traces, struct diag *diag)
{
	size_t first = payloads->results.count;

	vec_foreach (target, &payloads->targets) {
		int ret = read_for(payloads, target, path, copy, traces, diag);
		bool is_last = target == &payloads->targets.items[payloads->targets.count - 1];

		if (ret < 0 &&
		    (!did_not_run(payloads, ret) || (is_last && !has_kept_since(payloads, first))))
			return ret;
		if (ret < 0)
			fprintf(stderr, "warning: %s\n", diag->text);
		if (!last_result(payloads)->recording.sample_count)
			return read_text_for_all(payloads, path, copy, traces, diag);
	}
	return 0;
}

/* Like tmpfile(), but that ignores TMPDIR, and the agent's sandbox cannot write to /tmp. */
static FILE *open_temporary(void)
{
	const char *folder = getenv("TMPDIR");
	char *path = path_join(folder && *folder ? folder : P_tmpdir, "lbrctl.XXXXXX");
	int fd = path ? mkostemp(path, O_CLOEXEC) : -1;
	FILE *file = NULL;

	if (fd < 0)
		goto out;
	unlink(path);
	file = fdopen(fd, "w+");
	if (!file)
		close(fd);
out:
	free(path);
	return file;
}

/* A pipe can be read only once, so it goes into a temporary file first. */
static int read_again_and_again(struct payloads *payloads, const char *path,
				struct trace_set *traces, struct diag *diag)
{
	bool is_stdin = strcmp(path, "-") == 0;
	FILE *pipe = NULL, *copy = NULL;
	char chunk[1 << 16];
	struct stat status;
	size_t length;
	int ret;

	if (!is_stdin && (stat(path, &status) < 0 || S_ISREG(status.st_mode)))
		return read_for_all(payloads, path, NULL, traces, diag);
	pipe = is_stdin ? stdin : fopen(path, "re");
	copy = pipe ? open_temporary() : NULL;
	do
		length = copy ? fread(chunk, 1, sizeof(chunk), pipe) : 0;
	while (length && fwrite(chunk, 1, length, copy) == length);
	if (!copy || length || ferror(pipe) || fflush(copy) != 0) {
		ret = diag_errno(diag, "cannot copy %s to a temporary file in TMPDIR",
				 infile_name(path));
		goto out;
	}
	snprintf(chunk, sizeof(chunk), "/proc/self/fd/%d", fileno(copy));
	ret = read_for_all(payloads, path, chunk, traces, diag);
out:
	if (copy)
		fclose(copy);
	if (pipe && !is_stdin)
		fclose(pipe);
	return ret;
}

/* Moves the traces that cgroups have so far into payloads that are otherwise like @model. */
static int add_cgroups(struct payloads *payloads, struct payload model)
{
	vec_foreach (set, &payloads->cgroups.sets) {
		model.traces = (*set)->traces;
		model.labels = &(*set)->labels;
		if (model.traces.count && vec_push(&payloads->recordings, model) < 0)
			return -ENOMEM;
		(*set)->traces = (struct trace_set){ 0 };
	}
	return 0;
}

/* Takes the traces. Other processes of one recording are other traces. */
static int add_recording(struct payloads *payloads, size_t first_result, struct trace_set *traces)
{
	struct payload payload = { .traces = *traces,
				   .first_result = first_result,
				   .end_result = payloads->results.count };
	uint64_t fingerprint = last_result(payloads)->recording.fingerprint;

	vec_foreach (pids, &payloads->options->pids)
		fingerprint = hash_text(fingerprint, *pids);
	snprintf(payload.token, sizeof(payload.token), "recording-%016" PRIx64, fingerprint);
	if (vec_push(&payloads->recordings, payload) < 0)
		return -ENOMEM;
	*traces = (struct trace_set){ 0 };
	return add_cgroups(payloads, payload);
}

static bool has_losses(const struct recording_counts *counts)
{
	for (int fate = 0; fate < FATE_COUNT; fate++)
		if (recording_loss_name(fate) && (counts->samples[fate] || counts->branches[fate]))
			return true;
	return false;
}

/* Whether binaries were named, and only others ran. */
static bool were_idle(const struct payloads *payloads, size_t first_result)
{
	for (size_t i = first_result; i < payloads->results.count; i++) {
		const struct recording_report *report = &payloads->results.items[i].recording;

		if (!report->is_complete || !report->binaries.count)
			return false;
		vec_foreach (binary, &report->binaries)
			if (has_losses(&binary->counts))
				return false;
	}
	return payloads->targets.count;
}

/* An idle host is no failure, and one that lost everything should still report that. */
static int bear_nothing(struct payloads *payloads, size_t first_result, struct diag *diag)
{
	const struct input_result *result = last_result(payloads);

	if (!payloads->settings->is_unattended ||
	    (result->recording.sample_count && !result->recording.is_complete))
		return -ENODATA;
	if (result->recording.sample_count && !were_idle(payloads, first_result))
		payloads->nothing_kept = *diag;
	else
		fprintf(stderr, "warning: %s\n", diag->text);
	return 0;
}

static int read_file(struct payloads *payloads, const char *path, struct diag *diag)
{
	struct trace_set traces = { 0 };
	size_t first_result = payloads->results.count;
	const struct input_result *result;
	int ret = payloads->targets.count > 1
			  ? read_again_and_again(payloads, path, &traces, diag)
			  : read_for(payloads, payloads->targets.items, path, NULL, &traces, diag);

	if (ret == -ENODATA && payloads->results.count > first_result)
		ret = bear_nothing(payloads, first_result, diag);
	if (ret < 0)
		goto out;
	ret = refuse_unnamed(&traces, infile_name(path), diag);
	if (ret < 0)
		goto out;
	result = last_result(payloads);
	payloads->foreign += result->text.foreign;
	if (result->recording.sample_count && !payloads->settings->token)
		ret = add_recording(payloads, first_result, &traces);
	else
		ret = trace_set_absorb(&payloads->sum.traces, &traces);
	if (ret < 0)
		ret = diag_nomem(diag);
out:
	trace_set_free(&traces);
	return ret;
}

static int name_recorded(struct binary_names *names, const struct recording_binary *binary)
{
	struct image *image = NULL;
	struct diag ignored;
	int ret;

	/* Only a library has a SONAME, and few of those lack ".so" in their name. */
	if (strstr(basename(binary->path), ".so"))
		image_open(binary->file, &image, &ignored);
	ret = binary_names_add(names, &binary->traces_id, binary->path, image, NULL);
	image_close(image);
	return ret;
}

static int list_names(struct payloads *payloads)
{
	struct binary_names *names = &payloads->names;

	vec_foreach (target, &payloads->targets)
		if (binary_names_add(names, &target->id, target->path, target->image,
				     payloads->settings->program) < 0)
			return -ENOMEM;
	vec_foreach (result, &payloads->results)
		vec_foreach (binary, &result->recording.binaries)
			if (binary->file && name_recorded(names, binary) < 0)
				return -ENOMEM;
	return 0;
}

/* Fails unless @only, which may be empty, is the one binary of @set. */
static bool has_one_binary(const struct trace_set *set, struct id *only)
{
	vec_foreach (group, set) {
		if (!(*group)->traces.count)
			continue;
		if (*only->text && !id_equal(only, &(*group)->key.binary))
			return false;
		*only = (*group)->key.binary;
	}
	return true;
}

/* A recording of a whole host also holds libraries and other programs. */
static int name_program(struct payloads *payloads, struct diag *diag)
{
	struct id only = { 0 };
	bool is_clear = has_one_binary(&payloads->sum.traces, &only);

	vec_foreach (payload, &payloads->recordings)
		is_clear &= has_one_binary(&payload->traces, &only);
	if (!is_clear)
		return diag_fail(
			diag, -EUSAGE,
			"several binaries ran; say with --binary which of them is the --program");
	return binary_names_add(&payloads->names, &only, NULL, NULL, payloads->settings->program) <
			       0
		       ? diag_nomem(diag)
		       : 0;
}

/* A perf that fails to start leaves an empty file or pipe, which must not pass for a success. */
static int refuse_nothing(const struct payloads *payloads, struct diag *diag)
{
	if (payloads->foreign && !trace_set_size(&payloads->sum.traces) &&
	    !payloads->recordings.count)
		return diag_fail(diag, -ENODATA, "all %" PRIu64 " records are about other binaries",
				 payloads->foreign);
	vec_foreach (result, &payloads->results)
		if (!result->is_empty)
			return 0;
	return diag_fail(diag, -ENODATA, "there is nothing to push");
}

static int read_rules(struct payloads *payloads, struct diag *diag)
{
	payloads->cgroups.fixed = payloads->settings->labels;
	vec_foreach (rule, &payloads->settings->cgroup_rules) {
		int ret = cgroup_labels_add_rule(&payloads->cgroups, *rule, diag);

		if (ret < 0)
			return diag_wrap(diag, ret == -EINVAL ? -EUSAGE : ret, "--cgroup-label");
	}
	return 0;
}

int payloads_read(struct payloads *payloads, const struct invocation *invocation, struct diag *diag)
{
	int ret = read_rules(payloads, diag);
	struct input input;

	if (ret < 0)
		return ret;
	ret = identify(payloads, diag);
	if (ret < 0 || !invocation->operand_count)
		return ret;
	for (size_t i = 0; i < invocation->operand_count; i++) {
		ret = read_file(payloads, invocation->operands[i], diag);
		if (ret < 0)
			return ret;
	}
	input = input_for(payloads, payloads->targets.items);
	ret = input_place_fdata(&input, NULL, &payloads->sum.traces, diag);
	if (ret < 0)
		return ret;
	/* With --id, the recordings are part of the sum. */
	payloads->sum.end_result = payloads->settings->token ? payloads->results.count : 0;
	if (payloads->settings->token)
		snprintf(payloads->sum.token, sizeof(payloads->sum.token), "%s",
			 payloads->settings->token);
	if (add_cgroups(payloads, payloads->sum) < 0)
		return diag_nomem(diag);
	ret = payloads->settings->program && !payloads->targets.count ? name_program(payloads, diag)
								      : 0;
	if (ret < 0)
		return ret;
	return list_names(payloads) < 0 ? diag_nomem(diag) : refuse_nothing(payloads, diag);
}

void payloads_free(struct payloads *payloads)
{
	vec_foreach (result, &payloads->results)
		recording_report_free(&result->recording);
	vec_free(&payloads->results);
	trace_set_free(&payloads->sum.traces);
	vec_foreach (payload, &payloads->recordings)
		trace_set_free(&payload->traces);
	vec_free(&payloads->recordings);
	input_free_fdata(&payloads->fdata);
	vec_free(&payloads->names);
	cgroup_labels_free(&payloads->cgroups);
	vec_foreach (target, &payloads->targets)
		image_close((struct image *)target->image);
	vec_free(&payloads->targets);
}
