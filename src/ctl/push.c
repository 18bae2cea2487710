/* push.c - lbrctl push: reads every FILE first, so that a bad one leaves nothing counted, and then
 * sends the binaries, the traces and what was lost. */
#include <malloc.h>

#include "base/quantity.h"
#include "base/random.h"
#include "ctl/loss_report.h"
#include "ctl/payloads.h"
#include "ctl/spool.h"

struct optional_span {
	bool is_set;
	uint64_t seconds;
};

struct settings {
	struct payload_settings reading;
	struct optional_time time;
	uint64_t weight;
	struct optional_span retry;
	const char *spool;
	uint64_t spool_max_bytes;
	struct text_list uploads;
	bool only_pings;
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
	  option_list, offsetof(struct settings, reading.binaries) },
	{ "binary-id", 0, "ID", "the same by its id, with no upload", option_id,
	  offsetof(struct settings, reading.id) },
	{ "program", 0, "NAME", "the program that it is a build of (default: by its file name)",
	  option_text, offsetof(struct settings, reading.program) },
	{ "label", 'l', "KEY=VALUE", "a label for these counts; may be repeated", option_label,
	  offsetof(struct settings, reading.labels) },
	{ "cgroup-label", 0, "RULE",
	  "PATTERN:KEY=VALUE labels the cgroups that match; may be repeated", option_list,
	  offsetof(struct settings, reading.cgroup_rules) },
	{ "unattended", 0, NULL,
	  "upload only files that lbrd knows, and count only those and busy ones", option_switch,
	  offsetof(struct settings, reading.is_unattended) },
	{ "upload", 0, "PATTERN", "upload these files in any case; may be repeated", option_list,
	  offsetof(struct settings, uploads) },
	{ "id", 0, "TOKEN", "a push that repeats this token adds nothing", option_token,
	  offsetof(struct settings, reading.token) },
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
	{ "ping", 0, NULL, "send nothing, and only see that lbrd answers", option_switch,
	  offsetof(struct settings, only_pings) },
	{ 0 },
};

struct push {
	const struct settings *settings;
	struct payloads payloads;
	struct sharing sharing;
	struct push_header header; /* borrows the names of the payloads */
	struct spool *spool;
	struct diag spool_failure; /* why it could not be opened; reported once all is sent */
};

static void print_summary(const struct push *push, const struct push_totals *totals)
{
	if (totals->batches && totals->repeated == totals->batches)
		fprintf(stderr, "these %" PRIu64 " traces were stored already%s", totals->traces,
			push->settings->reading.token ? ""
						      : "; to count them again, give a new --id");
	else
		fprintf(stderr, "pushed %" PRIu64 " traces", totals->traces);
	if (totals->repeated && totals->repeated < totals->batches)
		fprintf(stderr, "; %" PRIu64 " of %" PRIu64 " batches were stored already",
			totals->repeated, totals->batches);
	if (push->payloads.foreign)
		fprintf(stderr, "; left out %" PRIu64 " records of other binaries",
			push->payloads.foreign);
	fputc('\n', stderr);
}

/* The counts are worth sending even if their binary cannot follow, so that is only a warning. */
static int offer_binary(struct push *push, struct sender *sender, const char *path,
			const char *name, const struct id *id, struct diag *diag)
{
	int ret = *sender->outage.text ? 0 : sender_upload_named(sender, path, name, id, diag);

	if (ret > 0)
		fprintf(stderr, "uploaded the binary %s\n", id->text);
	if (ret == -ESTALE)
		return ret;
	if (sender_gives_up(sender, ret, diag))
		ret = spool_keep_binary(push->spool, path, name, id, diag);
	else if (ret < 0 && (ret != -EINVAL || push->payloads.targets.count))
		return ret;
	if (ret < 0)
		fprintf(stderr, "warning: %s\n", diag->text);
	return 0;
}

static int offer_binaries(struct push *push, struct sender *sender, struct diag *diag)
{
	vec_foreach (target, &push->payloads.targets) {
		int ret = target->path ? offer_binary(push, sender, target->path,
						      basename(target->path), &target->id, diag)
				       : 0;

		if (ret < 0)
			return ret;
	}
	if (push->payloads.targets.count)
		return 0;
	vec_foreach (result, &push->payloads.results) {
		vec_foreach (binary, &result->recording.binaries) {
			int ret;

			if (!sharing_offers(&push->sharing, binary))
				continue;
			ret = offer_binary(push, sender, binary->file, basename(binary->path),
					   &binary->id, diag);
			if (ret == -ESTALE)
				sharing_refuse(&push->sharing, binary, diag);
			else if (ret < 0)
				return ret;
		}
	}
	return 0;
}

/* For the batches that will wait in the spool. 0 or -ENOMEM. */
static int list_unchecked_code(struct push *push)
{
	vec_foreach (target, &push->payloads.targets) {
		struct unchecked_code code = { target->id,
					       target->image ? image_code_hash(target->image) : 0 };

		if (code.hash && vec_push(&push->header.unchecked, code) < 0)
			return -ENOMEM;
	}
	return push->payloads.targets.count ? 0 : sharing_list_code(&push->sharing, &push->header);
}

static int decide_sharing(struct push *push, struct sender *sender, struct diag *diag)
{
	const struct settings *settings = push->settings;
	int ret;

	push->sharing = (struct sharing){ .is_unattended = settings->reading.is_unattended,
					  .is_narrowed = push->payloads.targets.count,
					  .patterns = &settings->uploads,
					  .spool = push->spool ? settings->spool : NULL };
	vec_foreach (result, &push->payloads.results)
		if (sharing_add(&push->sharing, &result->recording) < 0)
			return diag_nomem(diag);
	ret = sharing_decide(&push->sharing, sender, diag);
	if (ret < 0)
		return ret;
	sharing_print(&push->sharing);
	return 0;
}

/* Sends what waits, or finds that the daemon is still away. */
static int use_spool(struct push *push, struct sender *sender, struct diag *diag)
{
	const struct settings *settings = push->settings;
	uint64_t max_bytes =
		settings->spool_max_bytes ? settings->spool_max_bytes : SPOOL_DEFAULT_MAX_BYTES;
	int ret = spool_open(settings->spool, max_bytes, &push->spool, &push->spool_failure);

	if (ret < 0)
		return 0;
	sender->keep = spool_keep_batch;
	sender->keeper = push->spool;
	ret = spool_send(push->spool, sender, diag);
	return push->payloads.results.count && sender_gives_up(sender, ret, diag) ? 0 : ret;
}

/* Adds to the failure of a push that may be stored in part. */
static int say_how_to_repeat(const struct push *push, int error, struct diag *diag)
{
	const char *const how = "a part may be stored, and counts once if you repeat";
	struct diag cause = *diag;

	if (push->settings->reading.token || !trace_set_size(&push->payloads.sum.traces))
		return diag_fail(diag, error, "%.600s; %s this command", cause.text, how);
	if (!push->payloads.recordings.count)
		return diag_fail(diag, error, "%.600s; %s this command with --id %s", cause.text,
				 how, push->payloads.sum.token);
	return diag_fail(diag, error,
			 "%.600s; %s the recordings alone, and the other files with --id %s",
			 cause.text, how, push->payloads.sum.token);
}

static int send_payload(struct push *push, struct payload *payload, struct sender *sender,
			struct push_totals *totals, struct diag *diag)
{
	struct input_range inputs = { push->payloads.results.items, payload->first_result,
				      payload->end_result };
	int ret;

	push->header.token = payload->token;
	push->header.labels = payload->labels ? *payload->labels : push->settings->reading.labels;
	sharing_withhold(&push->sharing, &payload->traces);
	if (loss_report_list_kept(inputs, payload->labels, &push->header) < 0)
		return diag_nomem(diag);
	ret = sender_push(sender, &push->header, &payload->traces, totals, diag);
	if (ret < 0 || payload->labels)
		return ret;
	return loss_report_send(inputs, &push->sharing, &push->header, sender, diag);
}

static int send_traces(struct push *push, struct sender *sender, struct push_totals *totals,
		       struct diag *diag)
{
	int ret = send_payload(push, &push->payloads.sum, sender, totals, diag);

	for (size_t i = 0; ret == 0 && i < push->payloads.recordings.count; i++)
		ret = send_payload(push, &push->payloads.recordings.items[i], sender, totals, diag);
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
	int ret = *push->payloads.sum.token ? 0 : random_text(push->payloads.sum.token, diag);

	if (ret < 0)
		return ret;
	push->header.names = push->payloads.names;
	push->header.weight = settings->weight;
	/* What waits in a spool must not get the time of its arrival. */
	push->header.has_time = settings->time.is_set || settings->spool;
	push->header.time = settings->time.is_set ? settings->time.seconds : time(NULL);
	ret = settings->spool ? use_spool(push, sender, diag) : 0;
	if (ret < 0)
		return ret;
	ret = decide_sharing(push, sender, diag);
	if (ret < 0)
		return ret;
	ret = offer_binaries(push, sender, diag);
	if (ret < 0)
		return ret;
	if (*sender->outage.text && list_unchecked_code(push) < 0)
		return diag_nomem(diag);
	ret = send_traces(push, sender, &totals, diag);
	if (ret < 0)
		return ret;
	if (totals.batches || (!totals.kept && push->payloads.results.count))
		print_summary(push, &totals);
	if (totals.kept)
		fprintf(stderr, "%" PRIu64 " %s in the spool: %s\n", totals.kept,
			totals.kept == 1 ? "batch waits" : "batches wait", totals.why.text);
	if (settings->spool && !push->spool)
		return diag_fail(diag, -EIO, "%s", push->spool_failure.text);
	/* An agent goes on, and the daemon has been told of the loss. */
	if (push->sharing.refused && !settings->reading.is_unattended)
		return diag_fail(diag, -ESTALE,
				 "binaries left out as other code under a known build-id: %zu",
				 push->sharing.refused);
	return *push->payloads.nothing_kept.text
		       ? diag_fail(diag, -ENODATA, "%s", push->payloads.nothing_kept.text)
		       : 0;
}

/* Any answer shows that the address, the permissions and the certificates are right. */
static int ping(struct sender *sender, struct diag *diag)
{
	int ret = sender_knows(sender, &(struct id){ "00000001" }, diag);

	return MIN(ret, 0);
}

static int run(const struct invocation *invocation, struct diag *diag)
{
	struct sender sender = sender_for(&invocation->endpoint);
	const struct settings *settings = invocation->settings;
	struct push push = { .settings = settings,
			     .payloads = { .settings = &settings->reading,
					   .options = &invocation->input } };
	int ret;

	if (!invocation->operand_count && !settings->spool && !settings->only_pings)
		return diag_fail(diag, -EUSAGE, "push needs FILE...");
	if (invocation->operand_count && settings->only_pings)
		return diag_fail(diag, -EUSAGE, "--ping takes no FILE");
	/* Its threads allocate seldom, so they can share the heap that main() has prepared. */
	mallopt(M_ARENA_MAX, 1);
	if (settings->retry.is_set)
		sender.patience_s = (int64_t)settings->retry.seconds;
	ret = payloads_read(&push.payloads, invocation, diag);
	if (ret < 0)
		goto out;
	ret = settings->only_pings ? ping(&sender, diag) : send_all(&push, &sender, diag);
out:
	sender_close(&sender);
	spool_close(push.spool);
	sharing_free(&push.sharing);
	vec_free(&push.header.kept);
	vec_free(&push.header.unchecked);
	payloads_free(&push.payloads);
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
