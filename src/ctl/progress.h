/* progress.h - a progress bar on standard error, if that is a terminal and the wait is long. */
#pragma once

#include "base/util.h"

struct progress {
	bool is_wanted, is_shown;
	int64_t next_ms;
};

struct progress progress_start(void);

/* @context is a struct progress. Without @total_bytes there is a count and no bar. */
void progress_show(void *context, uint64_t done_bytes, uint64_t total_bytes);

/* Wipes the bar. */
void progress_end(struct progress *progress);
