/* tasks.h - which file each process has at each address, as of the latest event.
 *
 * An address space never changes: a new mapping makes a new one. So a forked process can share its
 * parent's, and holding one gives a snapshot for samples that are counted later.
 *
 * Threads: any may read an address space that is held. All else is for one at a time.
 */
#pragma once

#include "perf/objects.h"

enum {
	TASKS_MAX = 1 << 22, /* the kernel's limit on PIDs */
	TASKS_MAX_PROCESS_MAPPINGS = 1 << 16,
	TASKS_MAX_MAPPINGS = 1 << 25,
};

struct mmap_event {
	uint32_t pid, tid;
	uint64_t start, size, offset;
	struct file_identity identity;
	const char *path;
	bool is_made_up; /* by perf, for a process that was running already */
};

/* The location of an address in it is address + to_location. */
struct mapping {
	uint64_t start, size, to_location;
};

struct address_space {
	size_t holders;
	uint32_t program;		  /* the number of the first object that was mapped */
	struct labelled_traces *labelled; /* whose copies of the objects it maps; see cgroups.h */
	bool is_mixed;			  /* it maps other objects too */
	bool has_run; /* a sample has struck in it, or in one that it replaces */
	size_t count;
	struct mapping mappings[]; /* of code, by address, disjoint */
};

/* A zeroed one needs tasks_init(). */
struct tasks {
	struct task *by_id;
	struct task *latest;		 /* the last one looked up */
	TAILQ_HEAD(exited, task) exited; /* oldest first */
	size_t exited_count, mapping_count;
};

void tasks_init(struct tasks *tasks);
void tasks_free(struct tasks *tasks);

/* The space of the process or thread @id, or NULL. Sets *pid to its process if that is known. */
struct address_space *tasks_space(struct tasks *tasks, uint32_t id, uint32_t *pid);

/* @object is NULL for memory that no file backs. */
int tasks_map(struct tasks *tasks, uint32_t pid, uint64_t start, uint64_t size, uint64_t offset,
	      const struct object *object, struct diag *diag);

/* Replaces the space that the process @pid has by a copy, which the caller may change before
 * anything else holds it. */
int tasks_unshare(struct tasks *tasks, uint32_t pid, struct address_space **out, struct diag *diag);

/* Starts the process @pid afresh, with the mappings of @parent if that is not NULL. */
int tasks_start(struct tasks *tasks, uint32_t pid, const uint32_t *parent, struct diag *diag);

/* Notes that the thread @tid belongs to @pid. */
int tasks_join(struct tasks *tasks, uint32_t pid, uint32_t tid, struct diag *diag);

void tasks_exit(struct tasks *tasks, uint32_t tid);

static inline struct address_space *space_hold(struct address_space *space)
{
	if (space)
		space->holders++;
	return space;
}

void tasks_release(struct tasks *tasks, struct address_space *space);

/* The first mapping in that range, or NULL. */
const struct mapping *space_overlap(const struct address_space *space, uint64_t start,
				    uint64_t size);

/* The mapping that holds @address, or NULL. */
const struct mapping *space_find(const struct address_space *space, uint64_t address);
