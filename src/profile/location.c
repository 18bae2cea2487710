#include "profile/location.h"

void location_search(struct resolve_task *task, struct location *location, uint64_t address)
{
	const struct binary *binary = task->binary;
	uint32_t index = binary_function_at(binary, address);
	const struct function *function;

	*location = (struct location){ 0 };
	if (index == FUNCTION_NONE)
		return;
	function = &binary->functions.items[index];
	if (!function_holds(function, address)) {
		int owns = binary_owns_padding(binary, index);

		task->is_out_of_memory |= owns < 0;
		if (owns <= 0)
			return;
	}
	*location = (struct location){ function, index, (uint32_t)(address - function->address),
				       bat_map_of(task->bat, index) };
}

const struct cfg *location_cfg(struct resolve_task *task, const struct location *location)
{
	const struct cfg *cfg;

	if (location->map)
		return NULL;
	cfg = binary_cfg(task->binary, location->index);
	task->is_out_of_memory |= !cfg;
	return cfg && cfg->block_count ? cfg : NULL;
}

/* Every BAT entry is at an instruction, and most branches have one. */
static bool follows_bat_entry(const struct resolve_task *task, const struct location *location)
{
	uint32_t below = bat_entries_up_to(task->bat, location->map, location->offset);
	struct location at = *location;

	at.offset = below ? bat_entries(task->bat, location->map)[below - 1].output_offset : 0;
	if (location->offset - at.offset > MAX_DECODED_BYTES)
		return true;
	while (at.offset < location->offset) {
		struct insn insn = location_decode(task, &at);

		if (!insn.length)
			return true;
		at.offset += insn.length;
	}
	return at.offset == location->offset;
}

bool location_starts_instruction(struct resolve_task *task, const struct location *location)
{
	const struct cfg *cfg;

	if (location->offset >= location->function->size)
		return true;
	if (location->map)
		return follows_bat_entry(task, location);
	cfg = location_cfg(task, location);
	return !cfg || bitmap_has(cfg->instructions, location->offset);
}

static bool leads_to_fragment(struct resolve_task *task, const struct location *source,
			      const struct insn *insn)
{
	struct location target = { 0 };

	return insn_is_direct(insn->kind) && !insn_is_call(insn->kind) &&
	       location_move(task, &target, insn->target) &&
	       location_owner(task, &target) != location_owner(task, source) &&
	       target.function->parent != FUNCTION_NONE;
}

/* A branch that llvm-bolt has merged with a jump has that jump's offset, and may be listed twice.
 */
static bool is_merged(const struct bat_entry *entry)
{
	int64_t distance = entry->output_offset - entry[-1].output_offset;

	return entry->input_offset - entry[-1].input_offset != distance ||
	       (!distance && entry[-1].is_branch);
}

uint32_t location_mend_target(struct resolve_task *task, const struct location *location,
			      uint32_t from, uint32_t to)
{
	const struct bat_entry *entry;
	struct location at = *location;
	struct insn insn;
	uint32_t below;

	if (!task->mends_bat || !at.map)
		return to;
	below = bat_entries_up_to(task->bat, at.map, from);
	entry = below > 1 ? &bat_entries(task->bat, at.map)[below - 1] : NULL;
	if (!entry || !entry->is_branch || is_merged(entry))
		return to;
	at.offset = entry->output_offset;
	insn = location_decode(task, &at);
	if (insn.kind != INSN_CONDITIONAL)
		return to;
	/* llvm-bolt may have turned it round, and put after it a jump that has no entry. */
	at.offset += insn.length;
	if (!leads_to_fragment(task, &at, &insn) &&
	    bat_entries_up_to(task->bat, at.map, at.offset) == below)
		insn = location_decode(task, &at);
	if (!leads_to_fragment(task, &at, &insn))
		return to;
	return entry->input_offset + task->binary->image->arch->far_branch_bytes;
}

void task_add_edge(struct resolve_task *task, const struct edge *edge)
{
	struct edge_list *edges = &task->edges;

	if (edges->count && edge_absorb(&edges->items[edges->count - 1], edge))
		return;
	task->is_out_of_memory |= vec_push(edges, *edge) < 0;
}

void task_add_executed(struct resolve_task *task, const struct location *location, double bytes)
{
	struct executed executed = { location_owner(task, location), bytes };
	size_t count = task->executed.count;

	if (count && task->executed.items[count - 1].function == executed.function)
		task->executed.items[count - 1].bytes += bytes;
	else
		task->is_out_of_memory |= vec_push(&task->executed, executed) < 0;
}
