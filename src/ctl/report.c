#include "ctl/viewer.h"

static const struct command_option options[] = { VIEWER_LIST_OPTIONS,
						 VIEWER_SAMPLE_OPTIONS,
						 { 0 } };

static int run(const struct invocation *invocation, struct diag *diag)
{
	struct viewer viewer = {
		.command = &command_report,
		.needs = &view_of_code,
		.binary = invocation->operand_count ? invocation->operands[0] : NULL,
		.is_page = true,
	};

	return viewer_run(&viewer, invocation, diag);
}

const struct command command_report = {
	.name = "report",
	.operands = "[BINARY]",
	.max_operands = 1,
	.summary = "save the pages of one binary, or of all, as one HTML file",
	.example = "report --since 7d -o report.html",
	.takes = TAKES_SELECTORS | TAKES_OUTPUT,
	.options = options,
	.settings_bytes = sizeof(struct viewer_settings),
	.run = run,
};
