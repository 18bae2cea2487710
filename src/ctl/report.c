#include "ctl/inquiry.h"

static int run(const struct invocation *invocation, struct diag *diag)
{
	return inquiry_fetch(invocation, "report", invocation->options, diag);
}

const struct command command_report = {
	.name = "report",
	.operands = "[BINARY]",
	.max_operands = 1,
	.summary = "save the pages of one binary, or of all, as one HTML file",
	.example = "report --since 7d -o report.html",
	.takes = TAKES_BINARY_PAGE | TAKES_SELECTORS | TAKES_OUTPUT,
	.run = run,
};
