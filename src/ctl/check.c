#include "ctl/inquiry.h"

static int run(const struct invocation *invocation, struct diag *diag)
{
	json_t *answer, *faults;
	size_t count;
	int ret = inquiry_json(invocation, SERVICE_ADMIN, "GET", "check", &answer, diag);

	if (ret < 0)
		return ret;
	faults = json_object_get(answer, "faults");
	count = json_array_size(faults);
	for (size_t i = 0; i < count && !invocation->json; i++)
		if (json_is_string(json_array_get(faults, i)))
			puts(json_string_value(json_array_get(faults, i)));
	json_decref(answer);
	if (count)
		return diag_fail(
			diag, -EBADMSG,
			"the store is damaged; forget what is listed, or restore a backup");
	fputs("the store is sound\n", stderr);
	return 0;
}

const struct command command_check = {
	.name = "check",
	.summary = "read the whole store, and list what is damaged",
	.example = "check",
	.takes = TAKES_JSON,
	.run = run,
};
