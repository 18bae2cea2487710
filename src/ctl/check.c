#include <stdio.h>

#include "ctl/query.h"

static int report(const struct invocation *invocation, const json_t *answer, struct diag *diag)
{
	const json_t *faults = json_object_get(answer, "faults");
	size_t count = json_array_size(faults);

	if (invocation->json)
		query_print_json(answer);
	for (size_t i = 0; i < count && !invocation->json; i++)
		if (json_is_string(json_array_get(faults, i)))
			puts(json_string_value(json_array_get(faults, i)));
	if (count)
		return diag_fail(
			diag, -EBADMSG,
			"the store is damaged; forget what is listed, or restore a backup");
	fputs("the store is sound\n", stderr);
	return 0;
}

static int run(const struct invocation *invocation, struct diag *diag)
{
	struct writer target = { 0 };
	json_t *answer = NULL;
	int ret;

	writer_text(&target, "/v1/check");
	ret = client_json(&invocation->endpoint, SERVICE_ADMIN, "GET", &target, &answer, diag);
	if (ret == 0)
		ret = report(invocation, answer, diag);
	json_decref(answer);
	writer_free(&target);
	return ret;
}

const struct command command_check = {
	.name = "check",
	.summary = "read the whole store, and list what is damaged",
	.example = "check",
	.takes = TAKES_JSON,
	.run = run,
};
