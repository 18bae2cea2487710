/* judge.h - finds out which builds' profiles are ready, and remembers it.
 *
 * A verdict is that of a real export with default options, so it costs as much as one. It is
 * therefore kept until the build's files change, its counts change by a quarter, or they change at
 * all and an hour has passed. Only a program's live builds are judged, or else its newest one.
 *
 * Threads: a judge belongs to one thread at a time.
 */
#pragma once

#include "daemon/files/download.h"
#include "export/options.h"
#include "fleet/fleet.h"

/* The caller sets the first two members and leaves the rest zero. */
struct judge {
	struct requester requester;
	const struct selection *selection;

	struct ruling *rulings; /* by the build's id */
};

/*
 * Judges the builds of @fleet that are due, those without a verdict first, and begins none after
 * @deadline_us. If @is_eager, a verdict that was cheap is due after any change. Returns how many it
 * judged, or -ENOMEM. Sets *has_backlog if some still have no verdict.
 */
int judge_some(struct judge *judge, const struct fleet *fleet, int64_t deadline_us, bool is_eager,
	       bool *has_backlog);

/* Gives the builds of @fleet the verdicts that still hold, and forgets those of other builds. */
void judge_apply(struct judge *judge, struct fleet *fleet);

void judge_free(struct judge *judge);
