/* copy.c - routines that have not changed keep their edges. */
#include "match/context.h"

static bool cfg_equal(const struct cfg *a, const struct cfg *b)
{
	if (a->block_count != b->block_count)
		return false;
	for (uint32_t i = 0; i < a->block_count; i++) {
		const struct block *x = &a->blocks[i], *y = &b->blocks[i];

		if (x->start != y->start || x->last != y->last ||
		    x->successor_count != y->successor_count)
			return false;
		if (x->successor_count &&
		    memcmp(a->successors + x->first_successor, b->successors + y->first_successor,
			   x->successor_count * sizeof(uint32_t)) != 0)
			return false;
	}
	return true;
}

static bool same_sizes(const struct binary *old, uint32_t old_head, const struct binary *new,
		       uint32_t new_head)
{
	uint32_t twin = new_head;

	routine_foreach (member, old, old_head) {
		if (twin == FUNCTION_NONE ||
		    old->functions.items[member].size != new->functions.items[twin].size)
			return false;
		twin = routine_next(new, new_head, twin);
	}
	return twin == FUNCTION_NONE;
}

int copy_find_twins(struct match_context *match, uint32_t head)
{
	const struct binary *old = match->pairing.binaries[OLD];
	const struct binary *new = match->pairing.binaries[NEW];
	uint32_t partner = match->pairing.partners[OLD][head], twin = partner;

	/* A PLT slot holds its own number, which is no change. */
	if (!same_sizes(old, head, new, partner) ||
	    (!(function_is_plt(&old->functions.items[head]) &&
	       function_is_plt(&new->functions.items[partner])) &&
	     routine_hash(old, head) != routine_hash(new, partner)))
		return 0;
	/* The same code is cut into other blocks if its jump tables or its entries differ. */
	routine_foreach (member, old, head) {
		const struct cfg *old_cfg = binary_cfg(old, member),
				 *new_cfg = binary_cfg(new, twin);

		if (!old_cfg || !new_cfg)
			return -ENOMEM;
		if (!cfg_equal(old_cfg, new_cfg))
			return 0;
		twin = routine_next(new, partner, twin);
	}
	twin = partner;
	routine_foreach (member, old, head) {
		match->twins[member] = twin;
		twin = routine_next(new, partner, twin);
	}
	return 0;
}

bool copy_place(const struct match_context *match, struct place place, struct place *out)
{
	*out = place;
	if (place.function == PLACE_EXTERNAL)
		return true;
	out->function = match->twins[place.function];
	if (out->function == FUNCTION_NONE && !place.offset)
		out->function = match->pairing.partners[OLD][place.function];
	return out->function != FUNCTION_NONE;
}

/* The same call may have another callee now, so a direct branch goes where the new code says. */
static bool find_target(const struct match_context *match, const struct edge *old, struct edge *new)
{
	const struct binary *binary = match->pairing.binaries[NEW];
	const struct function *function = &binary->functions.items[new->from.function];
	struct insn insn = function_decode(binary, function, new->from.offset);

	if (old->to.function == PLACE_EXTERNAL) {
		new->to = old->to;
		return true;
	}
	if (!insn_is_direct(insn.kind))
		return insn_is_branch(insn.kind) && copy_place(match, old->to, &new->to);
	new->to = code_place(binary, insn.target);
	return true;
}

static void copy_edge(struct match_worker *worker, uint32_t member, const struct edge *old)
{
	const struct match_context *match = worker->match;
	uint32_t twin = match->twins[member];
	uint32_t limit = match->pairing.binaries[NEW]->functions.items[twin].max_size;
	struct edge edge = *old;

	if (old->from.function == member)
		edge.from.function = twin;
	if (old->to.function == member)
		edge.to.function = twin;
	/* The padding, which counts as a part of the function, may be shorter now. */
	if (old->from.offset >= limit || (old->to.function == member && old->to.offset >= limit))
		return;
	if (match->old_profile.kind == TRACE_SAMPLES || old->to.function == member ||
	    find_target(match, old, &edge))
		worker_add_edge(worker, edge);
}

void copy_routine(struct match_worker *worker, uint32_t head)
{
	const struct match_context *match = worker->match;

	routine_foreach (member, match->old_profile.binary, head) {
		const struct old_function *counts = &match->old_profile.functions[member];

		slice_foreach (edge, match->old_profile.edges, counts->edges)
			copy_edge(worker, member, edge);
		worker_add_outcome(
			worker, (struct outcome){ .function = match->twins[member],
						  .entries = member == head ? counts->entries : 0,
						  .executed_bytes = counts->executed_bytes });
	}
}

void copy_entries(struct match_worker *worker, uint32_t head)
{
	const struct match_context *match = worker->match;

	slice_foreach (old, match->old_profile.edges, match->old_profile.functions[head].edges) {
		struct edge edge = *old;

		edge.to.function = match->pairing.partners[OLD][head];
		if (old->from.function == PLACE_EXTERNAL && !old->to.offset)
			worker_add_edge(worker, edge);
	}
}

ptrdiff_t copy_accesses(const struct match_context *match, const struct profile *old,
			struct profile *new)
{
	const struct binary *const *binaries = match->pairing.binaries;

	vec_foreach (access, &old->accesses) {
		const struct symbol *object =
			binary_object_at(binaries[NEW], access->object->address);
		uint32_t twin =
			old->is_translated
				? FUNCTION_NONE
				: match->twins[access->function - binaries[OLD]->functions.items];

		if (twin != FUNCTION_NONE && object && object->size == access->object->size &&
		    strcmp(object->name, access->object->name) == 0 &&
		    vec_push(&new->accesses,
			     (struct access){ &binaries[NEW]->functions.items[twin], access->offset,
					      object, access->object_offset, access->count }) < 0)
			return -ENOMEM;
	}
	return (ptrdiff_t)(old->accesses.count - new->accesses.count);
}
