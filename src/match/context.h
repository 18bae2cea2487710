/* context.h - what the files that write the new profile share.
 *
 * Threads: a task changes only its own worker, and what belongs to its own routine.
 */
#pragma once

#include "base/parallel.h"
#include "infer/solver.h"
#include "match/old_profile.h"

/* What a function of the new profile should add up to. */
struct outcome {
	uint32_t function;
	double entries; /* the counts of all edges to its offset 0 */
	double inlined; /* how many of the old entries may be gone, as a caller has its code now */
	double executed_bytes;
};

/* How much of a changed routine was found again, from 0 to 1. */
struct likeness {
	float blocks;	/* the share of its counts that lies on blocks with a partner */
	float branches; /* the share of its branches' counts whose odds are trusted */
};

struct match_worker {
	const struct match_context *match;
	struct token_memo *memo;
	struct graph graphs[SIDE_COUNT];
	struct solver solver;	/* with the flow graph of the new routine */
	struct edge_list edges; /* whose places index the new binary's functions */
	VEC(struct outcome) outcomes;
	bool is_out_of_memory;
};

struct match_context {
	struct old_profile old_profile;
	struct pairing pairing;
	/* By old function: the new one with the same code and blocks, or FUNCTION_NONE. */
	uint32_t *twins;
	struct likeness *likenesses; /* by old head */
	struct match_worker workers[PARALLEL_MAX_WORKERS];
};

#define worker_foreach(worker, match) \
	for (__auto_type worker = &(match)->workers[0]; \
	     (worker) < (match)->workers + PARALLEL_MAX_WORKERS; (worker)++)

/* Whether a pair's function is the same as before, so that its edges need only be copied. */
static inline bool is_copied(const struct match_context *match, uint32_t old)
{
	return match->twins[old] != FUNCTION_NONE &&
	       (!match->old_profile.is_translated || match->old_profile.kind == TRACE_SAMPLES);
}

static inline void worker_add_edge(struct match_worker *worker, struct edge edge)
{
	worker->is_out_of_memory |= vec_push(&worker->edges, edge) < 0;
}

static inline void worker_add_outcome(struct match_worker *worker, struct outcome outcome)
{
	worker->is_out_of_memory |= vec_push(&worker->outcomes, outcome) < 0;
}

/* copy.c: sets the twins of the old routine @head if its partner is the same. 0 or -ENOMEM. */
int copy_find_twins(struct match_context *match, uint32_t head);

/* Where an edge from another routine to the old @place goes now; false if that is unknown. */
bool copy_place(const struct match_context *match, struct place place, struct place *out);

/* Writes the edges of an old routine that has twins. */
void copy_routine(struct match_worker *worker, uint32_t head);

/* Writes the entries of the old function @head from outside the binary. */
void copy_entries(struct match_worker *worker, uint32_t head);

/* Carries the memory samples of twins whose objects have not moved. How many are left, or
 * -ENOMEM. */
ptrdiff_t copy_accesses(const struct match_context *match, const struct profile *old,
			struct profile *new);

/* emit.c: write the worker's new graph, once it is inferred or, for samples, aligned. */
void emit_branches(struct match_worker *worker);
void emit_samples(struct match_worker *worker);

/* rebuild.c: writes a profile for the partner of the old routine @head. 0 or -ENOMEM. */
int rebuild_pair(struct match_worker *worker, uint32_t head, struct likeness *likeness);

/* Writes one for the new routine @head, which had none and is called @entries times. Its code may
 * have come out of the @donor_count old routines in @donors. 0 or -ENOMEM. */
int rebuild_new_function(struct match_worker *worker, uint32_t head, double entries,
			 const uint32_t *donors, size_t donor_count);

/* new_functions.c: finds those routines among the callees in the workers' edges, and rebuilds them.
 * How many there were, or -ENOMEM. */
ptrdiff_t rebuild_new_functions(struct match_context *match);

/* entries.c: fits the workers' edges to their outcomes, once all are written. 0 or -ENOMEM. */
int entries_settle(struct match_context *match);

/* report.c: adds the weights, once all routines are carried. */
void report_weigh(const struct match_context *match, struct match_report *report);
