#include "ctl/viewer.h"

static const struct command_option options[] = { VIEWER_RANK_OPTIONS, VIEWER_OPTIONS, { 0 } };

static int run(const struct invocation *invocation, struct diag *diag)
{
	struct viewer viewer = {
		.command = &command_top,
		.needs = &view_of_functions,
		.binary = invocation->operand_count ? invocation->operands[0] : NULL,
	};

	return viewer_run(&viewer, invocation, diag);
}

const struct command command_top = {
	.name = "top",
	.operands = "[BINARY]",
	.max_operands = 1,
	.summary = "list the hottest functions",
	.example = "top ./server --since 24h --sort mispredicts -n 10",
	.takes = VIEWER_TAKES,
	.options = options,
	.settings_bytes = sizeof(struct viewer_settings),
	.run = run,
};
