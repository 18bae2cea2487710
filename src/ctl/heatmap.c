#include "ctl/inquiry.h"

static int run(const struct invocation *invocation, struct diag *diag)
{
	const struct option_row *format = options_find(TAKES_HEATMAP, "format");
	const char *suffix = invocation->output ? strrchr(invocation->output, '.') : NULL;
	struct options options = invocation->options;
	bool has_format = options_has(&options, format);

	if (has_format && invocation->json && options.format != VIEW_JSON)
		return diag_fail(diag, -EUSAGE, "--json and --format contradict each other");
	/* A suffix that is no format's name is refused, which leaves the default. */
	if (!has_format && suffix)
		options_set(&options, format, suffix + 1, diag);
	return inquiry_fetch(invocation, "heatmap", options, diag);
}

const struct command command_heatmap = {
	.name = "heatmap",
	.operands = "[BINARY]",
	.max_operands = 1,
	.summary = "show where in the file the hot code lies, and how many pages it takes",
	.example = "heatmap ./server -o server.svg",
	.takes = TAKES_HEATMAP | TAKES_SELECTORS | TAKES_OUTPUT | TAKES_JSON,
	.run = run,
};
