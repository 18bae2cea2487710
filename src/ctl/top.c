#include "ctl/inquiry.h"

static int run(const struct invocation *invocation, struct diag *diag)
{
	return inquiry_fetch(invocation, "top", invocation->options, diag);
}

const struct command command_top = {
	.name = "top",
	.operands = "[BINARY]",
	.max_operands = 1,
	.summary = "list the hottest functions",
	.example = "top ./server --since 24h --sort mispredicts -n 10",
	.takes = TAKES_TOP | TAKES_SELECTORS | TAKES_OUTPUT | TAKES_JSON,
	.run = run,
};
