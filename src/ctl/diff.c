/* diff.c - lbrctl diff. The base is selected like the other side, but for what --base-* changes. */
#include "ctl/inquiry.h"

struct settings {
	bool sets_exit_code;
};

static int run(const struct invocation *invocation, struct diag *diag)
{
	const struct settings *settings = invocation->settings;
	struct options options = invocation->options;
	int ret;

	if (invocation->operand_count == 2) {
		options.base_binary = invocation->operands[0];
		options.binary = invocation->operands[1];
	}
	ret = options_complete_base(&options, diag);
	if (ret == -ENODATA)
		return diag_fail(diag, -EUSAGE,
				 "say what to compare: two binaries, --since (with all before it), "
				 "or --base-since, --base-until or --base-label");
	if (ret < 0)
		return -EUSAGE;
	ret = inquiry_fetch(invocation, "diff", options, diag);
	if (ret < 0 || !settings->sets_exit_code)
		return MIN(ret, 0);
	if (ret == DIFFERENCE_UNKNOWN)
		return diag_fail(diag, -EINVAL,
				 "the daemon could not judge whether the profiles differ");
	return ret == DIFFERENCE_FOUND ? EXIT_DIFFERENT : 0;
}

static const struct command_option own_options[] = {
	{ "exit-code", 0, NULL, "exit with 3 if the profiles differ by more than noise",
	  option_switch, offsetof(struct settings, sets_exit_code) },
	{ 0 },
};

const struct command command_diff = {
	.name = "diff",
	.operands = "[[BASE] BINARY]",
	.max_operands = 2,
	.summary = "compare two times, label sets or builds, and tell change from noise",
	.example = "diff ./server -l zone=west --base-label zone=east",
	.takes = TAKES_DIFF | TAKES_SELECTORS | TAKES_OUTPUT | TAKES_JSON,
	.options = own_options,
	.settings_bytes = sizeof(struct settings),
	.run = run,
};
