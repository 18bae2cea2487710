/* samples.c - plain samples and memory samples. */
#include "binary/patch_sites.h"
#include "profile/passes.h"

/* For density, a block under BAT is followed over this many calls in each direction. */
#define MAX_BLOCK_CALLS 256

static uint32_t translated_block_bytes(const struct resolve_task *task,
				       const struct location *location)
{
	const struct bat_entry *entries = bat_entries(task->bat, location->map);
	uint32_t below = bat_entries_up_to(task->bat, location->map, location->offset),
		 above = below;

	for (int i = 0; i < MAX_BLOCK_CALLS && below && entries[below - 1].is_branch; i++)
		below--;
	for (int i = 0;
	     i < MAX_BLOCK_CALLS && above < location->map->entry_count && entries[above].is_branch;
	     i++)
		above++;
	return (above < location->map->entry_count ? entries[above].output_offset
						   : location->function->max_size) -
	       (below ? entries[below - 1].output_offset : 0);
}

/* For density, a sample stands for one run of its block. */
static uint32_t block_bytes(struct resolve_task *task, const struct location *location)
{
	const struct cfg *cfg = location_cfg(task, location);

	if (location->map)
		return translated_block_bytes(task, location);
	return cfg ? cfg_block_bytes(cfg, cfg_block_at(cfg, location->offset)) : 0;
}

void samples_resolve(struct resolve_task *task, const struct trace *traces, size_t first,
		     size_t end)
{
	struct location location = { 0 };

	for (const struct trace *trace = traces + first; trace < traces + end; trace++) {
		double count = (double)trace->count;

		task->fit.total += count;
		if (trace->from == TRACE_MISFIT) {
			task->fit.misfits += count;
			task->verdicts[trace - traces] = VERDICT_IMPOSSIBLE;
			continue;
		}
		if (!location_move(task, &location, trace->from)) {
			task->fit.outside += count;
			task->fit.strays += trace_is_address(trace->from) ? count : 0;
			continue;
		}
		/* Evidence of another build, but harmless: llvm-bolt only asks for the block. */
		if (!location_starts_instruction(task, &location) &&
		    !patch_site_at(task->binary, trace->from))
			task->fit.misfits += count;
		task_add_edge(task, &(struct edge){ location_place(task, &location, false),
						    { PLACE_EXTERNAL, 0 },
						    trace->count,
						    0 });
		task_add_executed(task, &location, count * block_bytes(task, &location));
	}
}

void samples_resolve_memory(struct resolve_task *task, const struct trace_list *memory,
			    struct profile *profile)
{
	const struct binary *binary = task->binary;
	struct location location = { 0 };

	vec_foreach (trace, memory) {
		const struct symbol *object = binary_object_at(binary, trace->to);
		struct access access;
		struct place place;

		if (!object || !*object->name || !location_move(task, &location, trace->from))
			continue;
		place = location_place(task, &location, false);
		access = (struct access){ &binary->functions.items[place.function], place.offset,
					  object, trace->to - object->address, trace->count };
		task->is_out_of_memory |= vec_push(&profile->accesses, access) < 0;
	}
	profile_sort_accesses(profile);
}
