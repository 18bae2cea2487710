#include "ctl/query.h"

static int run(const struct invocation *invocation, struct diag *diag)
{
	const char *binary = invocation->operand_count ? invocation->operands[0] : NULL;
	struct writer target = { 0 };
	int ret = query_start(&target, invocation, binary, "profile", diag);

	if (ret == 0)
		ret = query_download(invocation, SERVICE_QUERY, &target, diag);
	writer_free(&target);
	return ret;
}

const struct command command_export = {
	.name = "export",
	.operands = "[BINARY]",
	.max_operands = 1,
	.summary = "write the stored profile of a binary, named by path, id or file name",
	.example = "export ./server --since 7d -l service=web -o server.fdata",
	.takes = TAKES_SELECTORS | TAKES_EXPORT | TAKES_ONTO | TAKES_OUTPUT,
	.run = run,
};
