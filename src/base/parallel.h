/* parallel.h - runs independent pieces of one job on all cores. */
#pragma once

#include "base/util.h"

enum {
	PARALLEL_MAX_WORKERS = 64
};

/* The cores that this process may use, at most PARALLEL_MAX_WORKERS. */
unsigned parallel_workers(void);

/*
 * Calls task() for each index below @count, handed out in rising order, and waits for all.
 * No two calls that run at once have the same @worker, so it can index scratch space. The
 * caller is a worker too; the others inherit its priority and signal mask.
 *
 * Returns 0, or the first negative result, after which no more tasks start.
 */
int parallel_for(size_t count, int (*task)(void *context, size_t index, unsigned worker),
		 void *context);
