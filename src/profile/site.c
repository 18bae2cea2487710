#include "profile/site.h"

void site_search(struct worker *worker, struct site *site, uint64_t address)
{
	const struct binary *binary = worker->binary;
	uint32_t index = binary_function_at(binary, address);
	const struct function *function;

	*site = (struct site){ 0 };
	if (index == FUNCTION_NONE)
		return;
	function = &binary->functions.items[index];
	if (!function_holds(function, address)) {
		int owns = binary_owns_padding(binary, index);

		worker->is_out_of_memory |= owns < 0;
		if (owns <= 0)
			return;
	}
	*site = (struct site){ function, index, (uint32_t)(address - function->address),
			       bat_map_of(worker->bat, index) };
}

const struct cfg *site_cfg(struct worker *worker, const struct site *site)
{
	const struct cfg *cfg;

	if (site->map)
		return NULL;
	cfg = binary_cfg(worker->binary, site->index);
	worker->is_out_of_memory |= !cfg;
	return cfg && cfg->block_count ? cfg : NULL;
}

/* Every BAT entry is at an instruction, and most branches have one. */
static bool follows_bat_entry(const struct worker *worker, const struct site *site)
{
	uint32_t below = bat_entries_up_to(worker->bat, site->map, site->offset);
	struct site at = *site;

	at.offset = below ? bat_entries(worker->bat, site->map)[below - 1].output_offset : 0;
	if (site->offset - at.offset > SITE_MAX_DECODED_BYTES)
		return true;
	while (at.offset < site->offset) {
		struct insn insn = site_decode(worker, &at);

		if (!insn.length)
			return true;
		at.offset += insn.length;
	}
	return at.offset == site->offset;
}

bool site_starts_instruction(struct worker *worker, const struct site *site)
{
	const struct cfg *cfg;

	if (site->offset >= site->function->size)
		return true;
	if (site->map)
		return follows_bat_entry(worker, site);
	cfg = site_cfg(worker, site);
	return !cfg || bitmap_has(cfg->instructions, site->offset);
}

void worker_add_edge(struct worker *worker, const struct edge *edge)
{
	struct edge_list *edges = &worker->edges;

	if (edges->count && edge_absorb(&edges->items[edges->count - 1], edge))
		return;
	worker->is_out_of_memory |= vec_push(edges, *edge) < 0;
}

void worker_add_executed(struct worker *worker, const struct site *site, double bytes)
{
	struct executed executed = { site_owner(worker, site), bytes };
	size_t count = worker->executed.count;

	if (count && worker->executed.items[count - 1].function == executed.function)
		worker->executed.items[count - 1].bytes += bytes;
	else
		worker->is_out_of_memory |= vec_push(&worker->executed, executed) < 0;
}
