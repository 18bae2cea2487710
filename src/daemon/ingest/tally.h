/* tally.h - counts that are accepted but not yet stored, with the tickets that wait for them.
 *
 * Invariant: the counts of a batch and its ticket are in the same tally, so one commit takes
 * both or neither. Threads: one at a time.
 */
#pragma once

#include "daemon/ingest/ticket.h"
#include "trace/labels.h"

struct tally {
	struct tally_series *series; /* by binary, kind, event, labels and window */
	struct ticket_list tickets;
	bool is_spoiled; /* memory ran out and counts are missing, so its commit will fail */
};

/* Traces to add, and where they belong. */
struct delivery {
	struct trace_set *set;	 /* its lists may be taken */
	const struct id *binary; /* that all of the set is about; else empty */
	const struct labels *labels;
	int64_t time;
};

void tally_init(struct tally *tally);

/* Returns the memory that it took. */
size_t tally_add(struct tally *tally, const struct delivery *delivery);

/* Moves all of @part to @sum and leaves it empty; in constant time if @sum is empty. */
void tally_absorb(struct tally *sum, struct tally *part);

/* Stores the counts and the tickets' tokens. Fails as store_commit() does. Only
 * tally_drop_counts() may follow. */
int tally_commit(struct tally *tally, struct store *store, struct diag *diag);

/* The tickets stay. */
void tally_drop_counts(struct tally *tally);
