#include "ctl/inquiry.h"

static int run(const struct invocation *invocation, struct diag *diag)
{
	return inquiry_fetch(invocation, "profile", invocation->options, diag);
}

const struct command command_export = {
	.name = "export",
	.operands = "[BINARY]",
	.max_operands = 1,
	.summary = "write the stored profile of a binary, named by path, id or file name",
	.example = "export ./server --since 7d -l service=web -o server.fdata",
	.takes = TAKES_EXPORT | TAKES_SELECTORS | TAKES_OUTPUT | TAKES_SUMMARY,
	.run = run,
};
