#include "export/own_code.h"

#include "binary/cfg.h"
#include "match/match.h"
#include "profile/resolve.h"

/* Those nearest to `main` say enough. */
#define MAX_OWN_FUNCTIONS 200
/* Two programs may well share a few names, such as `usage`, but not so many. */
#define MIN_TELLING_NAMES 12

struct walk {
	const struct binary *old, *new;
	uint32_t own[MAX_OWN_FUNCTIONS];
	size_t count;
	struct trace_list blocks; /* a sample for each instruction, at the start of its block */
};

/* 1 if the new binary has a function of this name and size, 0 if not, or -ENOMEM. */
static int is_shared(const struct walk *walk, const struct function *function)
{
	uint32_t same;

	if (binary_function_named(walk->new, function->name, &same) < 0)
		return -ENOMEM;
	return same != FUNCTION_NONE && walk->new->functions.items[same].size == function->size;
}

static int reach(struct walk *walk, uint64_t address)
{
	uint32_t index = binary_function_at(walk->old, address);
	int ret;

	if (index == FUNCTION_NONE || walk->count == MAX_OWN_FUNCTIONS ||
	    walk->old->functions.items[index].kind != FUNCTION_SYMBOL)
		return 0;
	for (size_t i = 0; i < walk->count; i++)
		if (walk->own[i] == index)
			return 0;
	ret = is_shared(walk, &walk->old->functions.items[index]);
	if (ret == 0)
		walk->own[walk->count++] = index;
	return MIN(ret, 0);
}

static int visit(struct walk *walk, uint32_t index)
{
	const struct function *function = &walk->old->functions.items[index];
	const struct cfg *cfg = binary_cfg(walk->old, index);

	if (!cfg)
		return -ENOMEM;
	for (size_t at = 0; cfg->block_count && at < cfg->size;
	     at = bitmap_next(cfg->instructions, at + 1, cfg->size)) {
		uint32_t start = cfg->blocks[cfg_block_at(cfg, (uint32_t)at)].start;
		struct insn insn = function_decode(walk->old, function, at);

		if (vec_push(&walk->blocks,
			     (struct trace){ .from = function->address + start, .count = 1 }) < 0)
			return -ENOMEM;
		if (insn_is_direct(insn.kind) && reach(walk, insn.target) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int match_blocks(struct walk *walk, double *percent)
{
	struct resolve_request request = { .binary = walk->old,
					   .kind = TRACE_SAMPLES,
					   .traces = &walk->blocks };
	struct profile profile = { 0 }, carried = { 0 };
	struct match_report report;
	const struct match_share *named = &report.stages[STAGE_NAME];
	struct fit fit = { 0 };
	int ret = -ENOMEM;

	if (trace_list_normalize(&walk->blocks) < 0 || resolve(&request, &profile, &fit) < 0 ||
	    match_carry(&profile, walk->old, walk->new, &carried, &report) < 0)
		goto out;
	if (report.total.weight > 0)
		*percent = percent_of(report.unchanged.weight + report.matched_block_weight,
				      report.total.weight);
	if (named->functions >= MIN_TELLING_NAMES)
		*percent = MAX(*percent, percent_of(named->weight, report.total.weight));
	ret = 0;
out:
	profile_free(&carried);
	profile_free(&profile);
	return ret;
}

int own_code_match(const struct binary *old, const struct binary *new, double *percent)
{
	struct walk walk = { .old = old, .new = new, .count = 1 };
	uint32_t new_main;
	int ret = 0;

	*percent = 100;
	if (binary_function_named(old, "main", &walk.own[0]) < 0 ||
	    binary_function_named(new, "main", &new_main) < 0)
		return -ENOMEM;
	if (walk.own[0] == FUNCTION_NONE || new_main == FUNCTION_NONE)
		return 0;
	for (size_t i = 0; ret == 0 && i < walk.count; i++)
		ret = visit(&walk, walk.own[i]);
	if (ret == 0 && (walk.count > 1 || old->functions.items[walk.own[0]].size !=
						   new->functions.items[new_main].size))
		ret = match_blocks(&walk, percent);
	vec_free(&walk.blocks);
	return ret;
}
