/* attribute.h - the last step of reading a recording. It decides which binary each mapped file was,
 * and turns the counts at file offsets into traces at that binary's link-time addresses.
 */
#pragma once

#include "perf/aggregator.h"

/* Adds to @traces and completes the aggregator's report. Its counter must be idle. */
int attribute_counts(struct aggregator *aggregator, struct trace_set *traces, struct diag *diag);
