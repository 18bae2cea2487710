/* push.c - lbrctl push: reads every FILE first, so that a bad one leaves nothing counted, and then
 * sends their sum. */
#include "base/quantity.h"
#include "ctl/input.h"
#include "ctl/spool.h"

struct optional_span {
	bool is_set;
	uint64_t seconds;
};

struct settings {
	const char *binary;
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
	{ "binary", 0, "ELF", "what was profiled; uploaded if the daemon lacks it", option_text,
	  offsetof(struct settings, binary) },
	{ "binary-id", 0, "ID", "the same by its id, with no upload", option_id,
	  offsetof(struct settings, id) },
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

struct push {
	const struct settings *settings;
	struct image *image;
	struct id id; /* empty if the files must name their binaries */
	struct trace_set traces;
	uint64_t foreign;
	VEC(struct input_result) results; /* of each file; they name the binaries that ran */
	struct spool *spool;
};

static int identify(struct push *push, struct diag *diag)
{
	const struct settings *settings = push->settings;
	int ret;

	push->id = settings->id;
	if (!settings->binary)
		return 0;
	if (*push->id.text)
		return diag_fail(diag, -EUSAGE, "give --binary or --binary-id, not both");
	ret = image_open(settings->binary, &push->image, diag);
	if (ret < 0)
		return diag_wrap(diag, ret, "%s", settings->binary);
	push->id = image_id(push->image);
	if (!*push->id.text)
		return diag_fail(diag, -EINVAL,
				 "%s: a debug file without a build-id names no binary",
				 settings->binary);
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

static int read_file(struct push *push, const struct invocation *invocation, const char *path,
		     struct diag *diag)
{
	struct input input = { .options = &invocation->input,
			       .elf_path = push->settings->binary,
			       .image = push->image,
			       .id = *push->id.text ? &push->id : NULL };
	struct input_result result = { 0 };
	int ret = input_read(&input, path, &push->traces, &result, diag);

	push->foreign += result.text.foreign;
	if (vec_push(&push->results, result) < 0) {
		recording_report_free(&result.recording);
		return diag_nomem(diag);
	}
	return ret < 0 ? ret : refuse_unnamed(&push->traces, path, diag);
}

/* A perf that fails to start leaves an empty file or pipe, which must not pass for a success. */
static int refuse_nothing(const struct push *push, struct diag *diag)
{
	if (push->foreign && !trace_set_size(&push->traces))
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
		fprintf(stderr, "these %" PRIu64 " traces were stored already", totals->traces);
	else
		fprintf(stderr, "pushed %" PRIu64 " traces", totals->traces);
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
	else if (ret < 0 && (ret != -EINVAL || push->image))
		return ret;
	if (ret < 0)
		fprintf(stderr, "warning: %s\n", diag->text);
	return 0;
}

static int offer_binaries(struct push *push, struct sender *sender, struct diag *diag)
{
	const char *path = push->settings->binary;

	if (*push->id.text)
		return path ? offer_binary(push, sender, path, basename(path), &push->id, diag) : 0;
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

static int send_all(struct push *push, struct sender *sender, struct diag *diag)
{
	const struct settings *settings = push->settings;
	/* What waits in a spool must not get the time of its arrival. */
	struct push_header header = { .token = settings->token,
				      .labels = settings->labels,
				      .has_time = settings->time.is_set || settings->spool,
				      .time = settings->time.is_set ? settings->time.seconds
								    : time(NULL),
				      .weight = settings->weight };
	struct push_totals totals = { 0 };
	int ret;

	if (settings->retry.is_set)
		sender->patience_s = (int64_t)settings->retry.seconds;
	ret = settings->spool ? use_spool(push, sender, diag) : 0;
	if (ret < 0)
		return ret;
	ret = offer_binaries(push, sender, diag);
	if (ret < 0)
		return ret;
	ret = sender_push(sender, &header, &push->traces, &totals, diag);
	if (ret < 0)
		return ret;
	if (totals.kept)
		fprintf(stderr, "%" PRIu64 " %s in the spool: %s\n", totals.kept,
			totals.kept == 1 ? "batch waits" : "batches wait", sender->outage.text);
	else if (push->results.count)
		print_summary(push, &totals);
	return 0;
}

static int read_and_send(struct push *push, const struct invocation *invocation,
			 struct sender *sender, struct diag *diag)
{
	int ret = identify(push, diag);

	if (ret < 0)
		return ret;
	for (size_t i = 0; i < invocation->operand_count; i++) {
		ret = read_file(push, invocation, invocation->operands[i], diag);
		if (ret < 0)
			return ret;
	}
	ret = invocation->operand_count ? refuse_nothing(push, diag) : 0;
	return ret < 0 ? ret : send_all(push, sender, diag);
}

static int run(const struct invocation *invocation, struct diag *diag)
{
	struct sender sender = sender_for(&invocation->endpoint);
	struct push push = { .settings = invocation->settings };
	int ret;

	if (!invocation->operand_count && !push.settings->spool)
		return diag_fail(diag, -EUSAGE, "push needs FILE...");
	ret = read_and_send(&push, invocation, &sender, diag);
	sender_close(&sender);
	spool_close(push.spool);
	vec_foreach (result, &push.results)
		recording_report_free(&result->recording);
	vec_free(&push.results);
	trace_set_free(&push.traces);
	image_close(push.image);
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
