#include "perf/hold.h"

#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/vfs.h>

#include "perf/identify.h"

enum {
	MAX_ANCESTORS = 8,
	PLACE_SIZE = OBJECT_MAX_PATH_BYTES + 64,
};

static void name_mapping(const struct held_mapping *mapping, char place[PLACE_SIZE])
{
	snprintf(place, PLACE_SIZE, "/proc/%" PRIu32 "/map_files/%" PRIx64 "-%" PRIx64,
		 mapping->task, mapping->start, mapping->end);
}

/* Either may bear the mark of a deleted file. */
static bool leads_to(const char *link, const char *path)
{
	char target[PLACE_SIZE];
	ssize_t length = readlink(link, target, sizeof(target));

	return length > 0 && (size_t)length < sizeof(target) &&
	       object_path_length(target, (size_t)length) ==
		       object_path_length(path, strlen(path)) &&
	       memcmp(target, path, object_path_length(path, strlen(path))) == 0;
}

/* A host runs more files than the usual soft limit allows for. */
static size_t raise_file_limit(void)
{
	struct rlimit limit = { 0 };

	(void)getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	(void)setrlimit(RLIMIT_NOFILE, &limit);
	(void)getrlimit(RLIMIT_NOFILE, &limit);
	return MIN(limit.rlim_cur / 2, HOLD_MAX_FILES);
}

/* The kernel may record the inode beneath an overlay, which stat() does not always show. Then the
 * process's own word for the mapping has to do. */
static bool is_overlaid_mapping(int fd, const char *place, const struct object *object)
{
	struct statfs system;

	return fstatfs(fd, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC &&
	       leads_to(place, object->path);
}

/* Does nothing once the object is held. 0 or -ENOMEM, whether or not the file was there. */
static int try_place(struct holder *holder, struct object *object, const char *place,
		     bool is_mapping)
{
	int fd = object->held.path[0] ? -1 : open(place, O_PATH | O_CLOEXEC);
	struct held_file held;
	struct stat status;

	if (fd < 0)
		return 0;
	snprintf(held.path, sizeof(held.path), "/proc/self/fd/%d", fd);
	if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) ||
	    !(identify_same_inode(&object->identity, held.path, &status) ||
	      (is_mapping && is_overlaid_mapping(fd, place, object)))) {
		close(fd);
		return 0;
	}
	if (vec_push(&holder->aggregator->report->descriptors, fd) < 0) {
		close(fd);
		return -ENOMEM;
	}
	held.modified = status.st_mtim;
	object->held = held;
	return 0;
}

static int try_root(struct holder *holder, struct object *object, uint32_t task)
{
	char place[PLACE_SIZE];

	snprintf(place, sizeof(place), "/proc/%" PRIu32 "/root%s", task, object->path);
	return try_place(holder, object, place, false);
}

/* map_files reaches every file, but only with CAP_CHECKPOINT_RESTORE. */
static int try_process(struct holder *holder, const struct held_mapping *mapping)
{
	char place[PLACE_SIZE];

	name_mapping(mapping, place);
	if (try_place(holder, mapping->object, place, true) < 0)
		return -ENOMEM;
	snprintf(place, sizeof(place), "/proc/%" PRIu32 "/exe", mapping->task);
	if (try_place(holder, mapping->object, place, false) < 0)
		return -ENOMEM;
	return try_root(holder, mapping->object, mapping->task);
}

static bool wants(struct holder *holder, const struct object *object)
{
	if (!holder->max_files)
		holder->max_files = raise_file_limit();
	return !object->held.path[0] &&
	       holder->aggregator->report->descriptors.count < holder->max_files;
}

int holder_mmap(struct holder *holder, const struct mmap_event *event, struct diag *diag)
{
	struct held_mapping mapping = { .task = event->pid,
					.start = event->start,
					.end = event->start + event->size };
	int ret;

	if (event->path[0] != '/' || !event->identity.inode)
		return 0;
	ret = objects_intern(&holder->aggregator->objects, event->path, &event->identity,
			     &mapping.object, diag);
	if (ret < 0 || !wants(holder, mapping.object))
		return ret;
	if (try_process(holder, &mapping) < 0 ||
	    try_place(holder, mapping.object, mapping.object->path, false) < 0)
		return diag_nomem(diag);
	if (!wants(holder, mapping.object) || holder->missed.count == HOLD_MAX_MISSED)
		return 0;
	return vec_push(&holder->missed, mapping) < 0 ? diag_nomem(diag) : 0;
}

int holder_fork(struct holder *holder, uint32_t pid, uint32_t parent, struct diag *diag)
{
	if (!holder->forks)
		holder->forks = calloc(HOLD_FORKS, sizeof(*holder->forks));
	if (!holder->forks)
		return diag_nomem(diag);
	if (pid != parent)
		holder->forks[pid % HOLD_FORKS] = (struct held_fork){ pid, parent };
	return 0;
}

static int try_relatives(struct holder *holder, const struct held_mapping *mapping)
{
	struct held_mapping inherited = *mapping;
	uint32_t pid = mapping->task;

	for (size_t i = 0; i < HOLD_FORKS && wants(holder, mapping->object); i++) {
		inherited.task = holder->forks[i].pid;
		if (inherited.task && holder->forks[i].parent == pid &&
		    try_process(holder, &inherited) < 0)
			return -ENOMEM;
	}
	for (size_t i = 0; i < MAX_ANCESTORS && wants(holder, mapping->object); i++) {
		if (holder->forks[pid % HOLD_FORKS].pid != pid)
			break;
		pid = holder->forks[pid % HOLD_FORKS].parent;
		if (try_root(holder, mapping->object, pid) < 0)
			return -ENOMEM;
	}
	return 0;
}

int holder_end_round(struct holder *holder, struct diag *diag)
{
	vec_foreach (mapping, &holder->missed)
		if (holder->forks && try_relatives(holder, mapping) < 0)
			return diag_nomem(diag);
	holder->missed.count = 0;
	return 0;
}

void holder_free(struct holder *holder)
{
	free(holder->forks);
	vec_free(&holder->missed);
}

void holder_correct_identity(struct mmap_event *event)
{
	struct held_mapping mapping = { NULL, event->pid, event->start,
					event->start + event->size };
	char place[PLACE_SIZE];
	struct stat status;

	name_mapping(&mapping, place);
	if (!leads_to(place, event->path) || stat(place, &status) < 0)
		return;
	event->identity = (struct file_identity){ .device = status.st_dev, .inode = status.st_ino };
}
