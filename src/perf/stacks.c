#include "perf/stacks.h"

#include <linux/perf_event.h>

/* Skylake sometimes records the newest of its 32 branches twice. Whether that matters depends on
 * the binary, which is not known yet, so the entries that a fix would change are marked. */
enum {
	SKYLAKE_DEPTH = 32,
	SKYLAKE_DROPPED = 2,
};

enum age {
	AGE_ANY,
	AGE_DROPPED,
	AGE_NEWEST_KEPT,
};

/* The prediction bits and the age go above key[0], the branch type above key[1]. */
enum {
	AGE_SHIFT = PLACE_BITS,
	PREDICTION_SHIFT = PLACE_BITS + 2,
	TYPE_SHIFT = PLACE_BITS,
};

/* Leaves the mapping that it finds in *recent. */
static uint64_t place_of(const struct space *space, uint64_t address, struct mapping *recent)
{
	if (address - recent->start >= recent->size) {
		const struct mapping *mapping = space_find(space, address);

		if (!mapping)
			return 0;
		*recent = *mapping;
	}
	return address + recent->to_place;
}

static uint64_t age_mark(size_t newer_count)
{
	if (newer_count > SKYLAKE_DROPPED)
		return AGE_ANY;
	return (uint64_t)(newer_count < SKYLAKE_DROPPED ? AGE_DROPPED : AGE_NEWEST_KEPT)
	       << AGE_SHIFT;
}

/* Inlined for each value of @marks_age, so that the usual loop has no test for it. */
static inline __attribute__((always_inline)) void
count_branches(struct stack_counts *counts, const struct stack *stack, bool marks_age)
{
	const struct branch *branch = stack->branches, *end = branch + stack->depth;
	uint64_t run_end = TRACE_NONE, no_runs = stack->is_filtered ? TRACE_NONE : 0;
	struct hits hits = counts->hits;
	struct mapping recent = { 0 };
	size_t newer_count = 0;

	for (; branch < end; branch++) {
		uint64_t source = branch->from, target = branch->to, flags = branch->flags, age;

		if (likely(source - recent.start < recent.size &&
			   target - recent.start < recent.size)) {
			source += recent.to_place;
			target += recent.to_place;
		} else if (is_kernel_address(source | target)) {
			/* An interrupt returns to where it struck, so the run goes on across it. */
			counts->lost[FATE_KERNEL]++;
			continue;
		} else if (!source && !target) {
			counts->lost[FATE_PADDING]++;
			run_end = TRACE_NONE;
			continue;
		} else {
			target = place_of(stack->space, target, &recent);
			source = place_of(stack->space, source, &recent);
		}
		age = marks_age ? age_mark(newer_count++) : 0;
		hits_add(&hits, source | age | flags << PREDICTION_SHIFT,
			 target | flags >> BRANCH_TYPE_SHIFT << TYPE_SHIFT, run_end, 1);
		run_end = source | no_runs;
	}
	counts->hits.room = hits.room;
}

int stack_count(struct stack_counts *counts, const struct stack *stack)
{
	int ret = hits_reserve(&counts->hits, stack->depth);

	if (ret < 0)
		return ret;
	if (stack->may_be_skylake && stack->depth == SKYLAKE_DEPTH)
		count_branches(counts, stack, true);
	else
		count_branches(counts, stack, false);
	return 0;
}

void stack_lose(struct stack_counts *counts, const struct stack *stack, enum recording_fate fate)
{
	for (size_t i = 0; i < stack->depth; i++) {
		uint64_t both = stack->branches[i].from | stack->branches[i].to;

		counts->lost[is_kernel_address(both) ? FATE_KERNEL : both ? fate : FATE_PADDING]++;
	}
}

bool stack_trace(const struct hit *slot, bool fixes_skylake, struct trace *out)
{
	enum age age = fixes_skylake ? slot->key[0] >> AGE_SHIFT & 3 : AGE_ANY;
	uint64_t type = slot->key[1] >> TYPE_SHIFT;

	*out = (struct trace){
		.branch = slot->key[0] & PLACE_MASK,
		.from = slot->key[1] & PLACE_MASK,
		.to = age == AGE_NEWEST_KEPT ? TRACE_NONE : slot->key[2],
		.count = slot->count,
		.mispreds =
			slot->key[0] >> PREDICTION_SHIFT == BRANCH_MISPREDICTED ? slot->count : 0,
		.is_return = type == PERF_BR_RET,
	};
	return age != AGE_DROPPED;
}
