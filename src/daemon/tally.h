/* tally.h - counts that are accepted but not yet stored, with the tickets that wait for them.
 *
 * Invariant: the counts of a batch and its ticket are in the same tally, so one commit takes
 * both or neither. Threads: one at a time.
 */
#pragma once

#include "daemon/ticket.h"
#include "trace/labels.h"

struct tally {
	struct tally_series *series; /* by binary, kind, event, labels and window */
	struct ticket_list tickets;
};

/* Traces to add, and where they belong. */
struct delivery {
	const struct trace_set *set;
	const struct labels *labels;
	int64_t time;
};

void tally_init(struct tally *tally);

/* Adds all of the traces or, with -ENOMEM, none. Either way *grown gains the memory it took. */
int tally_add(struct tally *tally, const struct delivery *delivery, size_t *grown);

/* Moves all of @part to @sum and leaves it empty. After -ENOMEM @sum has all of the tickets but
 * not all of the counts, and must not be committed. */
int tally_absorb(struct tally *sum, struct tally *part);

/* Moves @from to the empty @to, in constant time. */
void tally_move(struct tally *to, struct tally *from);

/* Stores the counts and the tickets' tokens. Fails as store_commit() does. Only
 * tally_drop_counts() may follow. */
int tally_commit(struct tally *tally, struct store *store, struct diag *diag);

/* The tickets stay. */
void tally_drop_counts(struct tally *tally);
