/* diff.c - lbrctl diff. The base is selected like the other side, but for what --base-* changes. */
#include "ctl/query.h"

/* A selector's key may end in a "!". */
static bool has_key(const struct labels *labels, const char *key)
{
	size_t length = strcspn(key, "!");
	struct label label;

	for (size_t position = 0; labels_next(labels, &position, &label);)
		if (strcspn(label.key, "!") == length && strncmp(label.key, key, length) == 0)
			return true;
	return false;
}

static int inherit_labels(struct labels *base, const struct labels *labels, struct diag *diag)
{
	const struct labels own = *base;
	struct label label;

	for (size_t position = 0; labels_next(labels, &position, &label);) {
		char pair[sizeof(label) + 1];

		snprintf(pair, sizeof(pair), "%s=%s", label.key, label.value);
		if (!has_key(&own, label.key) && labels_select(base, pair, diag) < 0)
			return diag_wrap(diag, -EUSAGE, "base");
	}
	return 0;
}

static int run(const struct invocation *invocation, struct diag *diag)
{
	struct options options = invocation->options;
	struct selection *base = &options.base;
	/* A start of 0 is a time too: it asks for all. */
	bool has_times =
		base->until || options_has(&options, options_find(TAKES_DIFF, "base.since"));

	if (invocation->operand_count == 2) {
		options.base_binary = invocation->operands[0];
		options.binary = invocation->operands[1];
	}
	if (!has_times && (options.base_binary || *base->labels.text)) {
		base->since = options.selection.since;
		base->until = options.selection.until;
	} else if (!has_times) {
		base->until = options.selection.since;
		if (!base->until)
			return diag_fail(
				diag, -EUSAGE,
				"say what to compare: two binaries, --since (with all before it), "
				"or --base-since, --base-until or --base-label");
	}
	if (inherit_labels(&base->labels, &options.selection.labels, diag) < 0)
		return -EUSAGE;
	return query_fetch(invocation, "diff", options, diag);
}

const struct command command_diff = {
	.name = "diff",
	.operands = "[[BASE] BINARY]",
	.max_operands = 2,
	.summary = "compare the functions' shares between two times, label sets or builds",
	.example = "diff ./server -l zone=west --base-label zone=east",
	.takes = TAKES_DIFF | TAKES_SELECTORS | TAKES_OUTPUT | TAKES_JSON,
	.run = run,
};
