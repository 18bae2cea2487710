/* location.h - an address resolved to its function, and what the code there can do.
 *
 * The passes of resolve() share this. Each of their tasks collects its findings in a struct of its
 * own, so they need no lock, and the result does not depend on timing.
 */
#pragma once

#include "binary/bat.h"
#include "binary/cfg.h"
#include "profile/resolve.h"

/* Code without blocks is decoded anew for each trace, and only so far; the rest is trusted. */
#define MAX_DECODED_BYTES 4096

struct executed {
	uint32_t function;
	double bytes;
};

struct resolve_task {
	const struct binary *binary;
	const struct bat *bat; /* NULL if offsets are not translated */
	bool mends_bat;
	uint8_t *verdicts;
	struct edge_list edges; /* on the binary's functions */
	VEC(struct executed) executed;
	struct fit fit;
	bool is_out_of_memory; /* sticks; later answers are then arbitrary, but safe */
};

/* A zeroed location is outside every function. */
struct location {
	const struct function *function; /* or NULL */
	uint32_t index;
	uint32_t offset;
	const struct bat_map *map; /* or NULL */
};

void location_search(struct resolve_task *task, struct location *location, uint64_t address);

/* Moves @location to @address, at no cost within its function. False if that is in no function. */
static inline bool location_move(struct resolve_task *task, struct location *location,
				 uint64_t address)
{
	if (location->function && function_holds(location->function, address))
		location->offset = (uint32_t)(address - location->function->address);
	else
		location_search(task, location, address);
	return location->function;
}

/* The function's blocks; NULL if it has none, or if BAT stands in for them. */
const struct cfg *location_cfg(struct resolve_task *task, const struct location *location);

/* False if the location is known to be inside an instruction. */
bool location_starts_instruction(struct resolve_task *task, const struct location *location);

static inline struct insn location_decode(const struct resolve_task *task,
					  const struct location *location)
{
	return function_decode(task->binary, location->function, location->offset);
}

/* The function that a profile credits: under BAT, a cold fragment's parent. */
static inline uint32_t location_owner(const struct resolve_task *task,
				      const struct location *location)
{
	return location->map ? bat_hot_map(task->bat, location->map)->function : location->index;
}

static inline struct place location_place(const struct resolve_task *task,
					  const struct location *location, bool is_source)
{
	if (!location->function)
		return (struct place){ PLACE_EXTERNAL, 0 };
	if (!location->map)
		return (struct place){ location->index, location->offset };
	return (struct place){ location_owner(task, location),
			       bat_translate(task->bat, location->map, location->offset,
					     is_source) };
}

/*
 * BAT does not list a block that held only a jump or nops, so an edge that led through one skips
 * it. llvm-bolt allows for that, except after a branch to one of the compiler's fragments, where it
 * calls the function stale. This takes the original offset @to of an edge that leaves the code at
 * the offset @from of @location's function, and returns the block that was skipped there, or @to.
 */
uint32_t location_mend_target(struct resolve_task *task, const struct location *location,
			      uint32_t from, uint32_t to);

/* Adds to the newest edge if that is the same one. */
void task_add_edge(struct resolve_task *task, const struct edge *edge);
void task_add_executed(struct resolve_task *task, const struct location *location, double bytes);
