#include "ctl/viewer.h"

static const struct command_option options[] = { VIEWER_OPTIONS, { 0 } };

static int add_function(struct writer *target, const struct invocation *invocation,
			struct diag *diag)
{
	(void)diag;
	url_add_parameter(target, "function", invocation->operands[invocation->operand_count - 1]);
	return 0;
}

static int run(const struct invocation *invocation, struct diag *diag)
{
	struct viewer viewer = {
		.command = &command_annotate,
		.needs = &view_of_code,
		.binary = invocation->operand_count > 1 ? invocation->operands[0] : NULL,
		.extend = add_function,
	};

	return viewer_run(&viewer, invocation, diag);
}

const struct command command_annotate = {
	.name = "annotate",
	.operands = "[BINARY] FUNCTION",
	.min_operands = 1,
	.max_operands = 2,
	.summary = "show a function's code with its counts and the odds of its branches",
	.example = "annotate ./server Parser::next",
	.takes = VIEWER_TAKES,
	.options = options,
	.settings_bytes = sizeof(struct viewer_settings),
	.run = run,
};
