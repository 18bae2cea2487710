/* wal_limit.h - keeps SQLite's write-ahead log from growing without end.
 *
 * The log can start over only while no snapshot is open. Exports that overlap leave no such moment,
 * and it would grow until the disk is full. So past a size, a new snapshot waits up to two seconds
 * for the open ones to end, and then has the log emptied. Writers never wait here.
 *
 * Threads: any.
 */
#pragma once

#include "base/util.h"

enum {
	WAL_LIMIT_BYTES = 128 << 20
};

struct wal_limit {
	const char *log_path; /* borrowed */
	pthread_mutex_t lock; /* over what follows */
	pthread_cond_t changed;
	unsigned snapshots;
	off_t bytes;
};

void wal_limit_init(struct wal_limit *limit, const char *log_path);

/* The size of the log as it is now; 0 if there is none. */
off_t wal_limit_measure(const struct wal_limit *limit);

/* Comes before a snapshot, and may call @empty_log with the lock held. */
void wal_limit_enter(struct wal_limit *limit, void (*empty_log)(void *context), void *context);
void wal_limit_leave(struct wal_limit *limit);
