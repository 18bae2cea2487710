/* report.c - how much of the old profile arrived, and by which stage. */
#include "base/demangle.h"
#include "match/context.h"

/* With less of its count on matched blocks, a function has only its name in common with before. */
#define MIN_CHANGED_SHARE 0.25

/* Where the odds of fewer branches are carried, the layout rests largely on guesses. */
#define MIN_TRUSTED_PERCENT 70

enum {
	MAX_SHOWN_NAME_BYTES = 160,
	/* Unrelated programs share this many names, such as main, by chance. */
	MAX_CHANCE_NAMESAKES = 3,
};

static const char *const stage_names[STAGE_COUNT] = {
	[STAGE_NONE] = "unmatched",	      [STAGE_NAME] = "by name",
	[STAGE_BASE_NAME] = "by base name",   [STAGE_CODE] = "by code",
	[STAGE_CALL_GRAPH] = "by call graph", [STAGE_SIMILAR_NAME] = "by similar name",
};

static void add_to(struct match_share *share, double weight)
{
	share->weight += weight;
	share->functions++;
}

static void list_missed(struct match_report *report, struct match_missed missed)
{
	for (size_t i = 0; i < MATCH_MISSED_LISTED; i++) {
		struct match_missed listed = report->missed[i];

		if (missed.weight > listed.weight) {
			report->missed[i] = missed;
			missed = listed;
		}
	}
}

void report_weigh(const struct match_context *match, struct match_report *report)
{
	const struct old_profile *old_profile = &match->old_profile;

	report->has_branches = old_profile->kind == TRACE_BRANCHES;
	report->total = report->stages[STAGE_NONE] = old_profile->unknown;
	for (uint32_t i = 0; i < old_profile->binary->functions.count; i++) {
		const struct function *function = &old_profile->binary->functions.items[i];
		double weight = old_profile->weights[i], share = match->likenesses[i].blocks;

		if (weight == 0 || function_is_plt(function))
			continue;
		add_to(&report->total, weight);
		add_to(&report->stages[match->pairing.stages[i]], weight);
		if (match->pairing.stages[i] == STAGE_NONE) {
			list_missed(report, (struct match_missed){ function->name, weight });
		} else if (match->twins[i] != FUNCTION_NONE) {
			add_to(&report->unchanged, weight);
		} else {
			add_to(share < MIN_CHANGED_SHARE ? &report->rewritten : &report->changed,
			       weight);
			report->matched_block_weight += share * weight;
			report->trusted_weight += match->likenesses[i].branches * weight;
		}
	}
}

double match_percent(const struct match_report *report)
{
	double weight = report->unchanged.weight + report->changed.weight;

	if (report->rewritten.functions > MAX_CHANCE_NAMESAKES)
		weight += report->rewritten.weight;
	return percent_of(weight, report->total.weight);
}

static void describe_share(const struct match_report *report, const char *what,
			   const struct match_share *share, struct writer *out)
{
	if (share->functions)
		writer_printf(out, "  %-16s %6.2f%%  %zu function%s\n", what,
			      percent_of(share->weight, report->total.weight), share->functions,
			      plural(share->functions));
}

static void describe_missed(const struct match_report *report, struct writer *out)
{
	if (report->missed->name)
		writer_text(out, "hottest unmatched:\n");
	for (size_t i = 0; i < MATCH_MISSED_LISTED && report->missed[i].name; i++) {
		struct demangle_buffer buffer;
		char shown[MAX_SHOWN_NAME_BYTES + 1] = "";

		strncat(shown, demangle(report->missed[i].name, DEMANGLE_NAME_ONLY, &buffer),
			MAX_SHOWN_NAME_BYTES);
		writer_printf(out, "  %6.2f%%  ",
			      percent_of(report->missed[i].weight, report->total.weight));
		writer_printable(out, shown);
		writer_text(out, "\n");
	}
}

static void describe_trust(const struct match_report *report, struct writer *out)
{
	double percent =
		percent_of(report->unchanged.weight + report->trusted_weight, report->total.weight);

	if (!report->has_branches || !report->total.functions)
		return;
	writer_printf(out, "branches: %.2f%% of the profile keeps its odds\n", percent);
	if (percent < MIN_TRUSTED_PERCENT)
		writer_text(out, "warning: do not trust this profile: too much of the hot code has "
				 "changed; profile the new build itself\n");
}

void match_describe(const struct match_report *report, struct writer *out)
{
	double inferred = report->changed.weight + report->rewritten.weight;

	for (int stage = STAGE_NAME; stage <= STAGE_COUNT; stage++)
		describe_share(report, stage_names[stage % STAGE_COUNT],
			       &report->stages[stage % STAGE_COUNT], out);
	writer_text(out, "of the matched:\n");
	describe_share(report, "unchanged", &report->unchanged, out);
	describe_share(report, "changed", &report->changed, out);
	describe_share(report, "rewritten", &report->rewritten, out);
	if (inferred > 0)
		writer_printf(out, "blocks: %.2f%% of the changed code's counts matched\n",
			      percent_of(report->matched_block_weight, inferred));
	describe_trust(report, out);
	if (report->new_functions)
		writer_printf(out, "new functions given a profile by their callers: %zu\n",
			      report->new_functions);
	if (report->dropped_accesses)
		writer_printf(out, "memory samples left out, as their code or data changed: %zu\n",
			      report->dropped_accesses);
	describe_missed(report, out);
}
