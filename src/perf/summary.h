/* summary.h - tells a person what was kept of a recording, what was lost, and why. */
#pragma once

#include "base/writer.h"
#include "perf/recording.h"

/* Binaries that were not asked for share one line, unless nothing else was kept. */
void summary_write(const struct recording_report *report, const char *name, struct writer *out);
