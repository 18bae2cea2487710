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
