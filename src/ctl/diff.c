/* diff.c - lbrctl diff. The base is selected like the other side, but for what --base-* changes. */
#include "ctl/viewer.h"

static const struct command_option options[] = {
	{ "base-since", 0, "WHEN", "compare with what came from this time on", option_when,
	  VIEWER_FIELD(base.since) },
	{ "base-until", 0, "WHEN", "compare with what came up to this time", option_when,
	  VIEWER_FIELD(base.until) },
	{ "base-label", 0, "KEY=VALUE", "compare with what has this label; may be repeated",
	  option_list, VIEWER_FIELD(base.labels) },
	VIEWER_RANK_OPTIONS,
	VIEWER_OPTIONS,
	{ 0 },
};

static bool has_key_of(const struct text_list *labels, const char *pair)
{
	vec_foreach (label, labels)
		if (strncmp(*label, pair, strcspn(pair, "=") + 1) == 0)
			return true;
	return false;
}

static int merge_labels(const struct text_list *own, const struct text_list *shared,
			struct text_list *out)
{
	vec_foreach (label, own)
		if (vec_push(out, *label) < 0)
			return -ENOMEM;
	vec_foreach (label, shared)
		if (!has_key_of(own, *label) && vec_push(out, *label) < 0)
			return -ENOMEM;
	return 0;
}

static bool has_times(const struct selectors *selectors)
{
	return selectors->since.is_set || selectors->until.is_set;
}

static bool names_base(const struct invocation *invocation)
{
	const struct viewer_settings *settings = invocation->settings;

	return invocation->operand_count > 1 || has_times(&settings->base) ||
	       settings->base.labels.count;
}

static int add_base(struct writer *target, const struct invocation *invocation, struct diag *diag)
{
	const struct selectors *own = &((const struct viewer_settings *)invocation->settings)->base;
	const struct selectors *times = has_times(own) ? own : &invocation->selectors;
	struct selectors base = { .since = times->since, .until = times->until };
	int ret;

	if (!names_base(invocation))
		base = (struct selectors){ .until = invocation->selectors.since };
	if (merge_labels(&own->labels, &invocation->selectors.labels, &base.labels) < 0)
		ret = diag_nomem(diag);
	else
		ret = query_add_selectors(target, "base.", &base, diag);
	vec_free(&base.labels);
	if (ret < 0)
		return diag_wrap(diag, ret, "base");
	if (invocation->operand_count < 2)
		return 0;
	url_add_parameter(target, "base", "");
	return query_add_binary(target, invocation, invocation->operands[0], true, diag);
}

static int run(const struct invocation *invocation, struct diag *diag)
{
	size_t count = invocation->operand_count;
	struct viewer viewer = {
		.command = &command_diff,
		.needs = &view_of_functions,
		.binary = count ? invocation->operands[count - 1] : NULL,
		.extend = add_base,
	};

	if (!names_base(invocation) && !invocation->selectors.since.is_set)
		return diag_fail(diag, -EUSAGE,
				 "say what to compare: two binaries, --since (with all before it), "
				 "or --base-since, --base-until or --base-label");
	return viewer_run(&viewer, invocation, diag);
}

const struct command command_diff = {
	.name = "diff",
	.operands = "[[BASE] BINARY]",
	.max_operands = 2,
	.summary = "compare the functions' shares between two times, label sets or builds",
	.example = "diff ./server -l zone=west --base-label zone=east",
	.takes = VIEWER_TAKES,
	.options = options,
	.settings_bytes = sizeof(struct viewer_settings),
	.run = run,
};
