/* period.h - the CPU time that the samples of an event stand for.
 *
 * The same work must weigh the same at any sampling rate. A clock's period is a time already. At a
 * set frequency, the kernel steers the period so that each sample stands for the same time. A fixed
 * period of cycles, instructions or branches gives a time only at a nominal speed, so it can be off
 * by as much as the real CPU differs from that. Any other fixed period says nothing about time.
 */
#pragma once

#include "perf/aggregator.h"

/* For @samples samples whose periods add up to @periods, or to 0 if they did not give any. Returns
 * 0 if the time is not known. */
uint64_t period_cpu_ns(const struct sampled_event *event, uint64_t samples, uint64_t periods);
