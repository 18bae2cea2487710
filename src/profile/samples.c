/* samples.c - plain samples and memory samples. */
#include "profile/site.h"

/* For density, a block under BAT is followed over this many calls in each direction. */
#define MAX_BLOCK_CALLS 256

static uint32_t translated_block_bytes(const struct worker *worker, const struct site *site)
{
	const struct bat_entry *entries = bat_entries(worker->bat, site->map);
	uint32_t below = bat_entries_up_to(worker->bat, site->map, site->offset), above = below;

	for (int i = 0; i < MAX_BLOCK_CALLS && below && entries[below - 1].is_branch; i++)
		below--;
	for (int i = 0;
	     i < MAX_BLOCK_CALLS && above < site->map->entry_count && entries[above].is_branch; i++)
		above++;
	return (above < site->map->entry_count ? entries[above].output_offset
					       : site->function->max_size) -
	       (below ? entries[below - 1].output_offset : 0);
}

/* For density, a sample stands for one run of its block. */
static uint32_t block_bytes(struct worker *worker, const struct site *site)
{
	const struct cfg *cfg = site_cfg(worker, site);

	if (site->map)
		return translated_block_bytes(worker, site);
	return cfg ? cfg_block_bytes(cfg, cfg_block_at(cfg, site->offset)) : 0;
}

void samples_resolve(struct worker *worker, const struct trace *traces, size_t first, size_t end)
{
	struct site site = { 0 };

	for (const struct trace *trace = traces + first; trace < traces + end; trace++) {
		double count = (double)trace->count;

		worker->fit.total += count;
		if (!site_move(worker, &site, trace->from)) {
			worker->fit.outside += count;
			continue;
		}
		/* Evidence of another build, but harmless: llvm-bolt only asks for the block. */
		if (!site_starts_instruction(worker, &site))
			worker->fit.misfits += count;
		worker_add_edge(worker, &(struct edge){ site_place(worker, &site, false),
							{ PLACE_EXTERNAL, 0 },
							trace->count,
							0 });
		worker_add_executed(worker, &site, count * block_bytes(worker, &site));
	}
}

void samples_resolve_memory(struct worker *worker, const struct trace_list *memory,
			    struct profile *profile)
{
	const struct binary *binary = worker->binary;
	struct site site = { 0 };

	vec_foreach (trace, memory) {
		const struct symbol *object = binary_object_at(binary, trace->to);
		struct access access;
		struct place place;

		if (!object || !*object->name || !site_move(worker, &site, trace->from))
			continue;
		place = site_place(worker, &site, false);
		access = (struct access){ &binary->functions.items[place.function], place.offset,
					  object, trace->to - object->address, trace->count };
		worker->is_out_of_memory |= vec_push(&profile->accesses, access) < 0;
	}
	profile_sort_accesses(profile);
}
