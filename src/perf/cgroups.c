#include "perf/cgroups.h"

#include "base/hash.h"

struct cgroup {
	uint64_t id;
	struct labelled_traces *set;
	UT_hash_handle hh;
};

int cgroups_add(struct cgroups *cgroups, struct cgroup_labels *labels, uint64_t id,
		const char *path, struct diag *diag)
{
	struct cgroup *cgroup;

	HASH_FIND(hh, cgroups->by_id, &id, sizeof(id), cgroup);
	if (cgroup || HASH_COUNT(cgroups->by_id) == CGROUPS_MAX)
		return 0;
	cgroup = hash_add_new(cgroups->by_id, id, id);
	return cgroup && cgroup_labels_find(labels, path, &cgroup->set) == 0 ? 0 : diag_nomem(diag);
}

struct labelled_traces *cgroups_find(const struct cgroups *cgroups, uint64_t id)
{
	const struct cgroup *cgroup;

	HASH_FIND(hh, cgroups->by_id, &id, sizeof(id), cgroup);
	return cgroup ? cgroup->set : NULL;
}

/* Replaces the number of an object by that of its copy for @set. */
static int renumber(struct objects *objects, struct labelled_traces *set, uint32_t *number,
		    struct diag *diag)
{
	struct object *copy;
	int ret;

	if (!*number)
		return 0;
	ret = objects_copy(objects, objects->all.items[*number - 1], set, &copy, diag);
	if (ret < 0)
		return ret;
	*number = copy->number;
	return 0;
}

int cgroups_relabel(struct tasks *tasks, struct objects *objects, uint32_t pid,
		    struct labelled_traces *set, struct address_space **space, struct diag *diag)
{
	struct address_space *own;
	int ret = tasks_unshare(tasks, pid, &own, diag);

	if (ret < 0)
		return ret;
	*space = own;
	own->labelled = set;
	own->is_mixed = false;
	for (size_t i = 0; i < own->count; i++) {
		struct mapping *mapping = &own->mappings[i];
		uint32_t old = location_object(mapping->start + mapping->to_location), new = old;

		ret = renumber(objects, set, &new, diag);
		if (ret < 0)
			return ret;
		mapping->to_location += ((uint64_t) new - old) << LOCATION_OFFSET_BITS;
	}
	return renumber(objects, set, &own->program, diag);
}

void cgroups_free(struct cgroups *cgroups)
{
	hash_free(cgroups->by_id, free);
}
