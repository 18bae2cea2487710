/* site.h - an address resolved to its function, and what the code there can do.
 *
 * Shared by the passes of resolve(). Each task has a worker of its own.
 */
#pragma once

#include "binary/bat.h"
#include "binary/cfg.h"
#include "binary/insn.h"
#include "profile/resolve.h"

/* Code without blocks is decoded anew for each trace, and only so far; the rest is trusted. */
#define SITE_MAX_DECODED_BYTES 4096

struct executed {
	uint32_t function;
	double bytes;
};

struct worker {
	const struct binary *binary;
	const struct bat *bat; /* NULL if offsets are not translated */
	uint8_t *verdicts;
	struct edge_list edges; /* on the binary's functions */
	VEC(struct executed) executed;
	struct fit fit;
	bool is_out_of_memory; /* sticks; later answers are then arbitrary, but safe */
};

/* A zeroed site is outside every function. */
struct site {
	const struct function *function; /* or NULL */
	uint32_t index;
	uint32_t offset;
	const struct bat_map *map; /* or NULL */
};

void site_search(struct worker *worker, struct site *site, uint64_t address);

/* Moves @site to @address, at no cost within its function. False if that is in no function. */
static inline bool site_move(struct worker *worker, struct site *site, uint64_t address)
{
	if (site->function && function_holds(site->function, address))
		site->offset = (uint32_t)(address - site->function->address);
	else
		site_search(worker, site, address);
	return site->function;
}

/* The function's blocks; NULL if it has none, or if BAT stands in for them. */
const struct cfg *site_cfg(struct worker *worker, const struct site *site);

/* False if the site is known to be inside an instruction. */
bool site_starts_instruction(struct worker *worker, const struct site *site);

static inline struct insn site_decode(const struct worker *worker, const struct site *site)
{
	return insn_decode(worker->binary->image->arch, site->function->code + site->offset,
			   site->function->address + site->offset);
}

/* The function that a profile credits: under BAT, a cold fragment's parent. */
static inline uint32_t site_owner(const struct worker *worker, const struct site *site)
{
	return site->map ? bat_hot_map(worker->bat, site->map)->function : site->index;
}

static inline struct place site_place(const struct worker *worker, const struct site *site,
				      bool is_source)
{
	if (!site->function)
		return (struct place){ PLACE_EXTERNAL, 0 };
	if (!site->map)
		return (struct place){ site->index, site->offset };
	return (struct place){ site_owner(worker, site),
			       bat_translate(worker->bat, site->map, site->offset, is_source) };
}

/* Adds to the newest edge if that is the same one. */
void worker_add_edge(struct worker *worker, const struct edge *edge);
void worker_add_executed(struct worker *worker, const struct site *site, double bytes);

/* The passes. Each takes a stretch of a normal list. */

/* branches.c: judges the traces from @first to @end, which must not split those of one `branch`. */
void branches_resolve(struct worker *worker, const struct trace *traces, size_t first, size_t end);

struct run_order {
	const struct trace *traces; /* normal, and judged */
	struct sort_pair *by_from;  /* the `from` and the index of each */
	size_t count;
};

/* runs.c: takes by_from[@first] up to by_from[@end], which should not split a function. */
void runs_resolve(struct worker *worker, const struct run_order *order, size_t first, size_t end);

/* samples.c */
void samples_resolve(struct worker *worker, const struct trace *traces, size_t first, size_t end);
void samples_resolve_memory(struct worker *worker, const struct trace_list *memory,
			    struct profile *profile);

/* impute.c: gives a `to` to each of @traces that has none. */
void impute_runs(struct worker *worker, struct trace *traces, size_t count);
