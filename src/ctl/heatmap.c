#include "ctl/viewer.h"

static const struct command_option options[] = {
	{ "format", 0, "FORMAT", "text, svg, csv, sections-csv or json (default: by OUT, or text)",
	  option_text, VIEWER_FIELD(format) },
	{ "block-size", 0, "BYTES", "of a bucket, such as 4K (default: 64; more to fit a picture)",
	  option_text, VIEWER_FIELD(block_size) },
	VIEWER_OPTIONS,
	{ 0 },
};

static int run(const struct invocation *invocation, struct diag *diag)
{
	struct viewer viewer = {
		.command = &command_heatmap,
		.needs = &view_of_addresses,
		.binary = invocation->operand_count ? invocation->operands[0] : NULL,
	};

	return viewer_run(&viewer, invocation, diag);
}

const struct command command_heatmap = {
	.name = "heatmap",
	.operands = "[BINARY]",
	.max_operands = 1,
	.summary = "show where in the file the hot code lies, and how many pages it takes",
	.example = "heatmap ./server -o server.svg",
	.takes = VIEWER_TAKES,
	.options = options,
	.settings_bytes = sizeof(struct viewer_settings),
	.run = run,
};
