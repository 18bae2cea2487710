/* script.h - reads the text of `perf script --show-mmap-events --show-task-events`. */
#pragma once

#include "perf/replay.h"

enum {
	SCRIPT_MAX_LINE_BYTES = 1 << 22
};

/* Whether the first line with content is one that perf script prints. */
bool script_probe(const char *text, size_t length);

/* Feeds the whole of the replay's source to it, and has it counted. */
int script_read(struct replay *replay, struct diag *diag);
