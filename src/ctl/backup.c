#include "ctl/inquiry.h"

static int run(const struct invocation *invocation, struct diag *diag)
{
	struct invocation download = *invocation;
	struct writer target = { 0 };
	int ret;

	if (invocation->operand_count && invocation->output)
		return diag_fail(diag, -EUSAGE, "name the archive once: as OUT, or with -o");
	if (invocation->operand_count)
		download.output = invocation->operands[0];
	if (!download.output && isatty(STDOUT_FILENO))
		return diag_fail(diag, -EUSAGE, "name a file for the archive, or redirect it");
	writer_text(&target, "/v1/backup");
	ret = inquiry_download(&download, SERVICE_ADMIN, &target, diag);
	writer_free(&target);
	return ret;
}

const struct command command_backup = {
	.name = "backup",
	.operands = "[OUT]",
	.max_operands = 1,
	.summary = "write the whole store as a tar archive; to restore, unpack it",
	.example = "backup lbrd.tar",
	.takes = TAKES_OUTPUT,
	.run = run,
};
