/* link.h - gives what a replay counted to binaries, at their link-time addresses. */
#pragma once

#include "perf/replay.h"

/* Adds to @traces and completes the replay's report. Its counter must be idle. */
int link_traces(struct replay *replay, struct trace_set *traces, struct diag *diag);
