/* gate.h - makes a gap between snapshots when SQLite's log has grown long.
 *
 * The log can start over only while no snapshot is open. Exports that overlap leave no such moment,
 * and it would grow until the disk is full. So past a size, new snapshots wait a little for the
 * open ones to end. Writers never wait here.
 *
 * Threads: any.
 */
#pragma once

#include <pthread.h>
#include <sys/types.h>

struct gate {
	const char *log_path; /* borrowed */
	pthread_mutex_t lock; /* over what follows */
	pthread_cond_t changed;
	unsigned snapshots;
	off_t limit_bytes;
};

void gate_init(struct gate *gate, const char *log_path);

/* Comes before a snapshot, and may call @empty_log with the lock held. */
void gate_enter(struct gate *gate, void (*empty_log)(void *context), void *context);
void gate_leave(struct gate *gate);
