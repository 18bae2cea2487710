/* overview.h - keeps the fleet's overview (fleet/fleet.h) ready for whoever asks.
 *
 * Listing a large store takes seconds, and judging every profile takes far longer. So a thread of
 * low priority does both in rounds, rests in proportion, and publishes each result whole. A request
 * takes the latest. Only where the fleet is so small that a round is quick does it wait for a new
 * one, so that what was just pushed is there.
 *
 * Threads: any. A fleet does not change while it is held.
 */
#pragma once

#include "daemon/files/download.h"
#include "export/options.h"
#include "fleet/fleet.h"

int overview_start(struct daemon *daemon, struct diag *diag);
void overview_stop(struct daemon *daemon);

/* A hold on a fleet. Zeroed, it holds nothing. */
struct overview_hold {
	const struct fleet *fleet;
	struct edition *edition;
};

/* The fleet within @selection. Unless that is everything, the caller's thread lists it, and judges
 * as many builds as it can in two seconds. */
int overview_acquire(const struct requester *requester, const struct selection *selection,
		     struct overview_hold *out, struct diag *diag);

/* The latest fleet, without any wait. It holds nothing before the first round has ended. */
struct overview_hold overview_latest(struct daemon *daemon);

void overview_release(struct overview_hold *hold);

/* The latest requests of a selection, and a fleet that names their binaries. */
struct arrivals {
	struct overview_hold hold;
	struct arrival_list refused, accepted;
};

/* Reads up to @limit of each into the zeroed @arrivals. Free them whatever the result. */
int arrivals_read(struct arrivals *arrivals, struct daemon *daemon,
		  const struct selection *selection, size_t limit, struct diag *diag);
void arrivals_free(struct arrivals *arrivals);
