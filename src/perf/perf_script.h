/* perf_script.h - reads the text of `perf script --show-mmap-events --show-task-events`. */
#pragma once

#include "perf/aggregator.h"

enum {
	SCRIPT_MAX_LINE_BYTES = 1 << 22
};

/* Whether the first line with content is one that perf script prints. */
bool perf_script_probe(const char *text, size_t length);

/* Feeds the whole of the aggregator's stream to it, and has it counted. */
int perf_script_read(struct aggregator *aggregator, struct diag *diag);
