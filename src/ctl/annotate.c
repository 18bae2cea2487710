#include "ctl/inquiry.h"

static int run(const struct invocation *invocation, struct diag *diag)
{
	struct options options = invocation->options;

	options.function = invocation->operands[invocation->operand_count - 1];
	if (invocation->operand_count == 1)
		options.binary = NULL;
	return inquiry_fetch(invocation, "annotate", options, diag);
}

const struct command command_annotate = {
	.name = "annotate",
	.operands = "[BINARY] FUNCTION",
	.min_operands = 1,
	.max_operands = 2,
	.summary = "show a function's code with its counts and the odds of its branches",
	.example = "annotate ./server Parser::next",
	.takes = TAKES_ANNOTATE | TAKES_SELECTORS | TAKES_OUTPUT | TAKES_JSON,
	.run = run,
};
