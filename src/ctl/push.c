/* push.c - lbrctl push: reads every FILE first, so that a bad one leaves nothing counted, and then
 * sends them.
 *
 * A recording goes out under a token made from its contents, so it counts once however often and in
 * whatever company it is pushed. Text tells nothing of when it was recorded, and two equal files
 * may well be two runs, so all text is summed and gets a random token. With --id, everything is
 * summed and gets that.
 */
#include "base/quantity.h"
#include "ctl/input.h"
#include "ctl/spool.h"

struct optional_span {
	bool is_set;
	uint64_t seconds;
};

struct settings {
	struct text_list binaries;
	const char *program;
	struct id id;
	struct labels labels;
	const char *token;
	struct optional_time time;
	uint64_t weight;
	struct optional_span retry;
	const char *spool;
	uint64_t spool_max_bytes;
};

static int option_label(const char *value, void *field, struct diag *diag)
{
	return labels_add_pair(field, value, diag);
}

static int option_token(const char *value, void *field, struct diag *diag)
{
	*(const char **)field = value;
	return protocol_check_token(value, strlen(value), SENDER_TOKEN_MAX, diag);
}

static int option_retry(const char *value, void *field, struct diag *diag)
{
	struct optional_span *retry = field;

	retry->is_set = true;
	return quantity_parse(QUANTITY_SPAN, value, 0, INT32_MAX, &retry->seconds, diag);
}

/* A number without a unit counts megabytes. */
static int option_spool_limit(const char *value, void *field, struct diag *diag)
{
	uint64_t *bytes = field;
	int ret = quantity_parse(QUANTITY_SIZE, value, 1, COUNT_MAX, bytes, diag);

	if (ret < 0)
		return ret;
	if (!strpbrk(value, "BKMGTbkmgt"))
		*bytes = count_multiply(*bytes, MIB);
	return 0;
}

static const struct command_option options[] = {
	{ "binary", 0, "ELF", "what was profiled; uploaded if the daemon lacks it; may be repeated",
	  option_list, offsetof(struct settings, binaries) },
	{ "binary-id", 0, "ID", "the same by its id, with no upload", option_id,
	  offsetof(struct settings, id) },
	{ "program", 0, "NAME", "the program that it is a build of (default: by its file name)",
	  option_text, offsetof(struct settings, program) },
	{ "label", 'l', "KEY=VALUE", "a label for these counts; may be repeated", option_label,
	  offsetof(struct settings, labels) },
	{ "id", 0, "TOKEN", "a push that repeats this token adds nothing", option_token,
	  offsetof(struct settings, token) },
	{ "time", 0, "WHEN", "when it was recorded (default: now)", option_when,
	  offsetof(struct settings, time) },
	{ "weight", 0, "N", "multiply the counts by N", option_positive,
	  offsetof(struct settings, weight) },
	{ "retry", 0, "SPAN", "how long to try again while lbrd is busy or away (default: 30s)",
	  option_retry, offsetof(struct settings, retry) },
	{ "spool", 0, "DIR", "send what waits in DIR, and leave there what lbrd cannot take",
	  option_text, offsetof(struct settings, spool) },
	{ "spool-limit", 0, "SIZE", "the most that may wait there (default: 512M)",
	  option_spool_limit, offsetof(struct settings, spool_max_bytes) },
	{ 0 },
};

/* A binary that was named on the command line. */
struct target {
	const char *path; /* NULL, like the image, if only its id was */
	struct image *image;
	struct id id;
};

/* Traces that go out under one token. */
struct parcel {
	char token[PROTOCOL_TOKEN_SIZE];
	struct trace_set traces;
};

struct push {
	const struct settings *settings;
	const struct input_options *options;
	VEC(struct target) targets; /* none if the files must name their binaries */
	struct parcel sum;
	VEC(struct parcel) recordings;
	struct fdata_sums fdata;
	uint64_t foreign;
	VEC(struct input_result) results; /* of each file; they name the binaries that ran */
	struct push_header header;
	struct spool *spool;
};

static int add_target(struct push *push, const char *path, struct diag *diag)
{
	struct target target = { .path = path };
	int ret = image_open(path, &target.image, diag);

	if (ret < 0)
		return diag_wrap(diag, ret, "%s", path);
	target.id = image_id(target.image);
	if (vec_push(&push->targets, target) < 0) {
		image_close(target.image);
		return diag_nomem(diag);
	}
	if (!*target.id.text)
		return diag_fail(diag, -EINVAL,
				 "%s: a debug file without a build-id names no binary", path);
	for (size_t i = 0; i + 1 < push->targets.count; i++)
		if (id_equal(&push->targets.items[i].id, &target.id))
			return diag_fail(diag, -EUSAGE, "%s and %s are the same binary",
					 push->targets.items[i].path, path);
	return 0;
}

static int identify(struct push *push, struct diag *diag)
{
	const struct settings *settings = push->settings;

	if (*settings->id.text && settings->binaries.count)
		return diag_fail(diag, -EUSAGE, "give --binary or --binary-id, not both");
	if (*settings->id.text)
		return vec_push(&push->targets, (struct target){ .id = settings->id }) < 0
			       ? diag_nomem(diag)
			       : 0;
	vec_foreach (path, &settings->binaries) {
		int ret = add_target(push, *path, diag);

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

static struct input input_for(struct push *push, const struct target *target)
{
	struct input input = { .options = push->options, .fdata = &push->fdata };

	if (target) {
		input.elf_path = target->path;
		input.image = target->image;
		input.id = &target->id;
	}
	return input;
}

/* @target may be NULL. Once the file could be read, its result is the last of the push. */
static int read_for(struct push *push, const struct target *target, const char *path,
		    struct trace_set *traces, struct diag *diag)
{
	struct input input = input_for(push, target);
	struct input_result *result;

	if (vec_push(&push->results, (struct input_result){ 0 }) < 0)
		return diag_nomem(diag);
	result = &push->results.items[push->results.count - 1];
	return input_read(&input, path, traces, result, diag);
}

static const struct input_result *last_result(const struct push *push)
{
	return &push->results.items[push->results.count - 1];
}

static bool is_target(const struct push *push, const struct id *id)
{
	vec_foreach (target, &push->targets)
		if (id_equal(&target->id, id) || id_equal(&target->image->build_id, id))
			return true;
	return false;
}

/* With several binaries, a record of text must say which one it is about. */
static int read_text_for_all(struct push *push, const char *path, struct trace_set *traces,
			     struct diag *diag)
{
	int ret;

	trace_set_free(traces);
	if (push->fdata.count)
		return diag_fail(diag, -EUSAGE,
				 "%s is fdata, which is about one binary; give one --binary", path);
	ret = read_for(push, NULL, path, traces, diag);
	vec_foreach (group, traces) {
		if (!*(*group)->key.binary.text || is_target(push, &(*group)->key.binary))
			continue;
		push->foreign += (*group)->traces.count;
		(*group)->traces.count = 0;
	}
	return ret;
}

/* Reads the file once for each binary. It is enough that one of them ran. */
static int read_for_all(struct push *push, const char *path, struct trace_set *traces,
			struct diag *diag)
{
	vec_foreach (target, &push->targets) {
		int ret = read_for(push, target, path, traces, diag);
		bool is_last = target == &push->targets.items[push->targets.count - 1];

		if (ret < 0 && (ret != -ENODATA || !last_result(push)->recording.is_complete ||
				(is_last && !trace_set_size(traces))))
			return ret;
		if (ret < 0)
			fprintf(stderr, "warning: %s\n", diag->text);
		if (!last_result(push)->recording.sample_count)
			return read_text_for_all(push, path, traces, diag);
	}
	return 0;
}

/* A pipe can be read only once, so it goes into a temporary file first. */
static int read_again_and_again(struct push *push, const char *path, struct trace_set *traces,
				struct diag *diag)
{
	bool is_stdin = strcmp(path, "-") == 0;
	FILE *pipe = NULL, *copy = NULL;
	char chunk[1 << 16];
	struct stat status;
	size_t length;
	int ret;

	if (!is_stdin && (stat(path, &status) < 0 || S_ISREG(status.st_mode)))
		return read_for_all(push, path, traces, diag);
	pipe = is_stdin ? stdin : fopen(path, "re");
	copy = pipe ? tmpfile() : NULL;
	do
		length = copy ? fread(chunk, 1, sizeof(chunk), pipe) : 0;
	while (length && fwrite(chunk, 1, length, copy) == length);
	if (!copy || length || ferror(pipe) || fflush(copy) != 0) {
		ret = diag_errno(diag, "cannot copy %s to a temporary file", path);
		goto out;
	}
	snprintf(chunk, sizeof(chunk), "/proc/self/fd/%d", fileno(copy));
	ret = read_for_all(push, chunk, traces, diag);
out:
	if (copy)
		fclose(copy);
	if (pipe && !is_stdin)
		fclose(pipe);
	return ret;
}

/* Takes the traces. Other processes of one recording are other traces. */
static int add_recording(struct push *push, uint64_t fingerprint, struct trace_set *traces)
{
	struct parcel parcel = { .traces = *traces };

	vec_foreach (pids, &push->options->pids)
		fingerprint = hash_bytes(fingerprint, *pids, strlen(*pids));
	snprintf(parcel.token, sizeof(parcel.token), "recording-%016" PRIx64, fingerprint);
	if (vec_push(&push->recordings, parcel) < 0)
		return -ENOMEM;
	*traces = (struct trace_set){ 0 };
	return 0;
}

static int read_file(struct push *push, const char *path, struct diag *diag)
{
	struct trace_set traces = { 0 };
	const struct input_result *result;
	int ret = push->targets.count > 1
			  ? read_again_and_again(push, path, &traces, diag)
			  : read_for(push, push->targets.items, path, &traces, diag);

	if (ret < 0)
		goto out;
	ret = refuse_unnamed(&traces, path, diag);
	if (ret < 0)
		goto out;
	result = last_result(push);
	push->foreign += result->text.foreign;
	if (result->recording.sample_count && !push->settings->token)
		ret = add_recording(push, result->recording.fingerprint, &traces);
	else
		ret = trace_set_absorb(&push->sum.traces, &traces);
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

static int list_names(struct push *push)
{
	struct binary_names *names = &push->header.names;

	vec_foreach (target, &push->targets)
		if (binary_names_add(names, &target->id, target->path, target->image,
				     push->settings->program) < 0)
			return -ENOMEM;
	vec_foreach (result, &push->results)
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
static int name_program(struct push *push, struct diag *diag)
{
	struct id only = { 0 };
	bool is_clear = has_one_binary(&push->sum.traces, &only);

	vec_foreach (parcel, &push->recordings)
		is_clear &= has_one_binary(&parcel->traces, &only);
	if (!is_clear)
		return diag_fail(
			diag, -EUSAGE,
			"several binaries ran; say with --binary which of them is the --program");
	return binary_names_add(&push->header.names, &only, NULL, NULL, push->settings->program) < 0
		       ? diag_nomem(diag)
		       : 0;
}

/* A perf that fails to start leaves an empty file or pipe, which must not pass for a success. */
static int refuse_nothing(const struct push *push, struct diag *diag)
{
	if (push->foreign && !trace_set_size(&push->sum.traces) && !push->recordings.count)
		return diag_fail(diag, -ENODATA, "all %" PRIu64 " records are about other binaries",
				 push->foreign);
	vec_foreach (result, &push->results)
		if (!result->is_empty)
			return 0;
	return diag_fail(diag, -ENODATA, "there is nothing to push");
}

static void print_summary(const struct push *push, const struct push_totals *totals)
{
	if (totals->batches && totals->repeated == totals->batches)
		fprintf(stderr, "these %" PRIu64 " traces were stored already%s", totals->traces,
			push->settings->token ? "" : "; to count them again, give a new --id");
	else
		fprintf(stderr, "pushed %" PRIu64 " traces", totals->traces);
	if (totals->repeated && totals->repeated < totals->batches)
		fprintf(stderr, "; %" PRIu64 " of %" PRIu64 " batches were stored already",
			totals->repeated, totals->batches);
	if (push->foreign)
		fprintf(stderr, "; left out %" PRIu64 " records of other binaries", push->foreign);
	fputc('\n', stderr);
}

/* The counts are worth sending even if their binary cannot follow, so that is only a warning. */
static int offer_binary(struct push *push, struct sender *sender, const char *path,
			const char *name, const struct id *id, struct diag *diag)
{
	int ret = *sender->outage.text ? 0 : sender_upload_named(sender, path, name, id, diag);

	if (ret > 0)
		fprintf(stderr, "uploaded the binary %s\n", id->text);
	if (sender_gives_up(sender, ret, diag))
		ret = spool_keep_binary(push->spool, path, name, id, diag);
	else if (ret < 0 && (ret != -EINVAL || push->targets.count))
		return ret;
	if (ret < 0)
		fprintf(stderr, "warning: %s\n", diag->text);
	return 0;
}

static int offer_binaries(struct push *push, struct sender *sender, struct diag *diag)
{
	vec_foreach (target, &push->targets) {
		int ret = target->path ? offer_binary(push, sender, target->path,
						      basename(target->path), &target->id, diag)
				       : 0;

		if (ret < 0)
			return ret;
	}
	if (push->targets.count)
		return 0;
	vec_foreach (result, &push->results) {
		vec_foreach (binary, &result->recording.binaries) {
			int ret;

			if (!binary->file)
				continue;
			ret = offer_binary(push, sender, binary->file, basename(binary->path),
					   &binary->id, diag);
			if (ret < 0)
				return ret;
		}
	}
	return 0;
}

/* Sends what waits, or finds that the daemon is still away. */
static int use_spool(struct push *push, struct sender *sender, struct diag *diag)
{
	const struct settings *settings = push->settings;
	uint64_t max_bytes =
		settings->spool_max_bytes ? settings->spool_max_bytes : SPOOL_DEFAULT_MAX_BYTES;
	int ret = spool_open(settings->spool, max_bytes, &push->spool, diag);

	if (ret < 0)
		return ret;
	sender->keep = spool_keep_batch;
	sender->keeper = push->spool;
	ret = spool_send(push->spool, sender, diag);
	return push->results.count && sender_gives_up(sender, ret, diag) ? 0 : ret;
}

static int choose_token(struct push *push, struct diag *diag)
{
	char *token = push->sum.token;
	uint64_t random[2];

	if (push->settings->token) {
		snprintf(token, sizeof(push->sum.token), "%s", push->settings->token);
		return 0;
	}
	if (getrandom(random, sizeof(random), 0) != sizeof(random))
		return diag_errno(diag, "cannot make a token");
	snprintf(token, sizeof(push->sum.token), "%016" PRIx64 "%016" PRIx64, random[0], random[1]);
	return 0;
}

/* Adds to the failure of a push that may be stored in part. */
static int say_how_to_repeat(const struct push *push, int error, struct diag *diag)
{
	const char *const how = "a part may be stored, and counts once if you repeat";
	struct diag cause = *diag;

	if (push->settings->token || !trace_set_size(&push->sum.traces))
		return diag_fail(diag, error, "%.600s; %s this command", cause.text, how);
	if (!push->recordings.count)
		return diag_fail(diag, error, "%.600s; %s this command with --id %s", cause.text,
				 how, push->sum.token);
	return diag_fail(diag, error,
			 "%.600s; %s the recordings alone, and the other files with --id %s",
			 cause.text, how, push->sum.token);
}

static int send_parcel(struct push *push, struct parcel *parcel, struct sender *sender,
		       struct push_totals *totals, struct diag *diag)
{
	push->header.token = parcel->token;
	return sender_push(sender, &push->header, &parcel->traces, totals, diag);
}

static int send_traces(struct push *push, struct sender *sender, struct push_totals *totals,
		       struct diag *diag)
{
	int ret = send_parcel(push, &push->sum, sender, totals, diag);

	for (size_t i = 0; ret == 0 && i < push->recordings.count; i++)
		ret = send_parcel(push, &push->recordings.items[i], sender, totals, diag);
	if (ret == 0 && totals->put_off)
		ret = diag_fail(diag, -EDQUOT, "%.600s", totals->why.text);
	if (ret < 0 && (totals->batches || sender->has_lost_reply))
		return say_how_to_repeat(push, ret, diag);
	return ret;
}

static int send_all(struct push *push, struct sender *sender, struct diag *diag)
{
	const struct settings *settings = push->settings;
	struct push_totals totals = { 0 };
	int ret = choose_token(push, diag);

	if (ret < 0)
		return ret;
	push->header.labels = settings->labels;
	push->header.weight = settings->weight;
	/* What waits in a spool must not get the time of its arrival. */
	push->header.has_time = settings->time.is_set || settings->spool;
	push->header.time = settings->time.is_set ? settings->time.seconds : time(NULL);
	if (settings->retry.is_set)
		sender->patience_s = (int64_t)settings->retry.seconds;
	ret = settings->spool ? use_spool(push, sender, diag) : 0;
	if (ret < 0)
		return ret;
	ret = offer_binaries(push, sender, diag);
	if (ret < 0)
		return ret;
	ret = send_traces(push, sender, &totals, diag);
	if (ret < 0)
		return ret;
	if (totals.batches || (!totals.kept && push->results.count))
		print_summary(push, &totals);
	if (totals.kept)
		fprintf(stderr, "%" PRIu64 " %s in the spool: %s\n", totals.kept,
			totals.kept == 1 ? "batch waits" : "batches wait", totals.why.text);
	return 0;
}

static int read_all(struct push *push, const struct invocation *invocation, struct diag *diag)
{
	int ret = identify(push, diag);
	struct input input;

	if (ret < 0 || !invocation->operand_count)
		return ret;
	for (size_t i = 0; i < invocation->operand_count; i++) {
		ret = read_file(push, invocation->operands[i], diag);
		if (ret < 0)
			return ret;
	}
	input = input_for(push, push->targets.items);
	ret = input_place_fdata(&input, NULL, &push->sum.traces, diag);
	if (ret < 0)
		return ret;
	ret = push->settings->program && !push->targets.count ? name_program(push, diag) : 0;
	if (ret < 0)
		return ret;
	return list_names(push) < 0 ? diag_nomem(diag) : refuse_nothing(push, diag);
}

static int run(const struct invocation *invocation, struct diag *diag)
{
	struct sender sender = sender_for(&invocation->endpoint);
	struct push push = { .settings = invocation->settings, .options = &invocation->input };
	int ret;

	if (!invocation->operand_count && !push.settings->spool)
		return diag_fail(diag, -EUSAGE, "push needs FILE...");
	ret = read_all(&push, invocation, diag);
	if (ret < 0)
		goto out;
	ret = send_all(&push, &sender, diag);
out:
	sender_close(&sender);
	spool_close(push.spool);
	vec_foreach (result, &push.results)
		recording_report_free(&result->recording);
	vec_free(&push.results);
	trace_set_free(&push.sum.traces);
	vec_foreach (parcel, &push.recordings)
		trace_set_free(&parcel->traces);
	vec_free(&push.recordings);
	input_free_fdata(&push.fdata);
	vec_free(&push.header.names);
	vec_foreach (target, &push.targets)
		image_close(target->image);
	vec_free(&push.targets);
	return ret;
}

const struct command command_push = {
	.name = "push",
	.operands = "FILE...",
	.max_operands = OPERANDS_ANY,
	.summary = "send recordings to the daemon",
	.example = "push --binary ./app -l service=search perf.data",
	.takes = TAKES_INPUT,
	.options = options,
	.settings_bytes = sizeof(struct settings),
	.run = run,
};
