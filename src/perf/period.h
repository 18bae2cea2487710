/* period.h - the CPU time that the samples of an event stand for.
 *
 * The same work must weigh the same at any sampling rate. A clock's period is a time already. At a
 * set frequency, the kernel steers the period so that each sample stands for the same time. A fixed
 * period of cycles, instructions or branches gives a time only at a nominal speed, so it can be off
 * by as much as the real CPU differs from that. Any other fixed period says nothing about time.
 *
 * Several events of one recording watch the same time, which must count once, so they share it.
 * Only those of different types of core add up.
 */
#pragma once

#include "perf/aggregator.h"

/* For @samples samples whose periods add up to @periods, or to 0 if they did not give any. Returns
 * 0 if the time is not known. */
uint64_t period_cpu_ns(const struct sampled_event *event, uint64_t samples, uint64_t periods);

enum {
	PERIOD_MAX_CORE_TYPES = 4
};

/* The times that the events of a recording give for one file. Zeroed, it has none. */
struct period_overlap {
	double sum_ns;
	double longest_ns; /* of the events that run on any core */
	struct {
		const char *event; /* the first of that type */
		double longest_ns;
	} cores[PERIOD_MAX_CORE_TYPES];
};

/* Notes that @event, which must outlive @overlap, stands for @ns. */
void period_overlap_add(struct period_overlap *overlap, const struct sampled_event *event,
			uint64_t ns);

/* Once all events are added: how much of its @ns is left to @event. */
uint64_t period_overlap_share(const struct period_overlap *overlap,
			      const struct sampled_event *event, uint64_t ns);
