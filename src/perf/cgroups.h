/* cgroups.h - counts the samples of a recording apart by the labels of their cgroups.
 *
 * With `perf record --all-cgroups` each sample bears the id of its cgroup, and other records give
 * the paths. The counters know nothing of that: they count locations, which are an object and an
 * offset. So each label set gets its own copy of the objects that it runs. When a sample's label
 * set is not that of its process's address space, the process gets a space that maps those copies.
 * This costs nothing for each branch, and attribute.c tells each copy's traces and losses apart as
 * it does those of any two objects.
 *
 * Threads: one caller.
 */
#pragma once

#include "perf/cgroup_labels.h"
#include "perf/tasks.h"

enum {
	CGROUPS_MAX = 1 << 20, /* the samples of further ones get no labels of their own */
};

/* A zeroed one is empty. */
struct cgroups {
	struct cgroup *by_id;
};

int cgroups_add(struct cgroups *cgroups, struct cgroup_labels *labels, uint64_t id,
		const char *path, struct diag *diag);

/* NULL if the cgroup is unknown, or has no labels of its own. */
struct labelled_traces *cgroups_find(const struct cgroups *cgroups, uint64_t id);

/* Gives the process @pid, which has *space, a space whose objects are those of @set. */
int cgroups_relabel(struct tasks *tasks, struct objects *objects, uint32_t pid,
		    struct labelled_traces *set, struct address_space **space, struct diag *diag);

void cgroups_free(struct cgroups *cgroups);
