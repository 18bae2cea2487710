/* hold.h - keeps the files of a running recording within reach.
 *
 * Files are identified when a recording has ended. By then the process that mapped one may have
 * exited, its container may be gone, and the file may have been deleted or replaced. So while perf
 * writes to a pipe, each file is opened as soon as a record of its mapping arrives, ahead of the
 * queue that restores time order. An open descriptor outlasts all of that.
 *
 * The file is sought through the process that mapped it, and then at its path. If that process is
 * gone already, its children have the same mapping and its ancestors most likely the same root.
 * They are asked at the end of perf's round, when the forks of all CPUs are known. Each later
 * mapping of the file, by any process, is another chance.
 *
 * A path under /proc/PID/root leads wherever that process likes. So it is opened with O_PATH, which
 * touches no device or FIFO, and is kept only if it is the recorded inode.
 *
 * Threads: one caller.
 */
#pragma once

#include "perf/aggregator.h"

enum {
	HOLD_MAX_FILES = 1 << 16,  /* or half the limit on descriptors, if that is less */
	HOLD_FORKS = 1 << 12,	   /* the most that are remembered */
	HOLD_MAX_MISSED = 1 << 10, /* mappings that wait for the end of a round */
};

/* A mapping, as /proc shows it. */
struct held_mapping {
	struct object *object;
	uint32_t task;
	uint64_t start, end;
};

/* A zeroed one needs only `aggregator`, whose report owns the descriptors. */
struct holder {
	struct aggregator *aggregator;
	size_t max_files; /* 0 until it is needed */
	struct held_fork {
		uint32_t pid, parent;
	} * forks; /* by PID, modulo HOLD_FORKS */
	VEC(struct held_mapping) missed;
};

/* Takes a mapping of code whose inode is known. */
int holder_mmap(struct holder *holder, const struct mmap_event *event, struct diag *diag);
int holder_fork(struct holder *holder, uint32_t pid, uint32_t parent, struct diag *diag);
int holder_end_round(struct holder *holder, struct diag *diag);
void holder_free(struct holder *holder);

/*
 * For a process that was running when it started, perf may take the build-id from whatever it finds
 * at the path itself, which for a container is another file. If the process still has this mapping,
 * this replaces the event's identity by the device and inode of what it really maps.
 */
void holder_correct_identity(struct mmap_event *event);
