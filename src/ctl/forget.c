#include "ctl/inquiry.h"

static json_int_t number_in(const json_t *object, const char *name)
{
	return json_integer_value(json_object_get(object, name));
}

static void summarize(const json_t *deleted)
{
	const char *since = json_string_value(json_object_get(deleted, "since"));
	const char *until = json_string_value(json_object_get(deleted, "until"));
	json_int_t batches = number_in(deleted, "batches");

	if (since && until)
		fprintf(stderr, "forgot %lld %s, from %s to %s\n", batches,
			batches == 1 ? "batch" : "batches", since, until);
	else
		fputs("forgot no traces: no stored window lies wholly inside the selection\n",
		      stderr);
	if (number_in(deleted, "files"))
		fprintf(stderr, "forgot the binary's files, %lld bytes\n",
			number_in(deleted, "file_bytes"));
}

static int run(const struct invocation *invocation, struct diag *diag)
{
	json_t *deleted;
	int ret;

	if (!invocation->operand_count && selection_is_everything(&invocation->options.selection))
		return diag_fail(diag, -EUSAGE, "say what to forget: a binary, labels or times");
	ret = inquiry_json(invocation, SERVICE_ADMIN, "POST", "forget", &deleted, diag);
	if (ret < 0)
		return ret;
	if (!invocation->json)
		summarize(deleted);
	json_decref(deleted);
	return 0;
}

const struct command command_forget = {
	.name = "forget",
	.operands = "[BINARY]",
	.max_operands = 1,
	.summary = "delete stored traces by binary, label or time",
	.example = "forget server -l service=canary --until 30d",
	.takes = TAKES_SELECTORS | TAKES_JSON,
	.deletes = true,
	.run = run,
};
