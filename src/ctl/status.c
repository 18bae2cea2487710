#include "ctl/inquiry.h"

enum {
	NAME_WIDTH = 20
};

static void print_member(const char *name, const json_t *value, int indent)
{
	printf("%*s%-*s  ", indent, "", NAME_WIDTH - indent, name);
	if (json_is_string(value))
		puts(json_string_value(value));
	else
		printf("%" JSON_INTEGER_FORMAT "\n", json_integer_value(value));
}

static void print_status(json_t *status)
{
	const char *name, *inner_name;
	json_t *value, *inner;

	json_object_foreach (status, name, value) {
		if (!json_is_object(value)) {
			print_member(name, value, 0);
			continue;
		}
		puts(name);
		json_object_foreach (value, inner_name, inner)
			print_member(inner_name, inner, 2);
	}
}

static int run(const struct invocation *invocation, struct diag *diag)
{
	json_t *status;
	int ret = inquiry_json(invocation, SERVICE_QUERY, "GET", "status", &status, diag);

	if (ret < 0)
		return ret;
	if (!invocation->json)
		print_status(status);
	json_decref(status);
	return 0;
}

const struct command command_status = {
	.name = "status",
	.summary = "show the daemon's health, and what it holds and has done",
	.example = "status --json",
	.takes = TAKES_JSON,
	.run = run,
};
