#include "perf/moved_text.h"

enum {
	HUGE_PAGE_BYTES = 2 << 20
};

bool moved_text_may_be(const char *path)
{
	static const char *const anonymous[] = { "//anon",    "[anon", "/anon_hugepage",
						 "/dev/zero", "/SYSV", "/memfd:" };

	for (size_t i = 0; i < ARRAY_SIZE(anonymous); i++)
		if (starts_with(path, anonymous[i]))
			return true;
	/* hugetlbfs may be mounted anywhere, but a copy there is deleted as soon as it is open. */
	return strstr(path, "/libhugetlbfs.tmp.") ||
	       (strstr(path, "/huge") && strstr(path, " (deleted)"));
}

void moved_text_name(struct moved_text *moved, uint32_t pid, const char *command, size_t length)
{
	moved->named_pid = pid;
	snprintf(moved->command, sizeof(moved->command), "%.*s",
		 (int)MIN(length, sizeof(moved->command)), command);
}

static const struct object *object_of(const struct objects *objects, const struct mapping *mapping)
{
	const struct object *object =
		objects->all.items[location_object(mapping->start + mapping->to_location) - 1];

	return object->original ? object->original : object;
}

bool moved_text_replaces(const struct address_space *space, const struct objects *objects,
			 const struct mmap_event *event)
{
	const struct mapping *old = space ? space_overlap(space, event->start, event->size) : NULL;
	bool is_huge = (event->start | event->size) % HUGE_PAGE_BYTES == 0;
	uint64_t room;

	/* A library in a memfd may give way to the next one. */
	if (!old || moved_text_may_be(object_of(objects, old)->path))
		return false;
	if (location_object(old->start + old->to_location) == space->program)
		return true;
	room = is_huge ? roundup(old->start + old->size, HUGE_PAGE_BYTES) : old->start + old->size;
	return event->start >= old->start && event->start + event->size <= room &&
	       (is_huge || event->size > old->size / 2);
}

/* Tells the process that was recorded from a later one with its PID. */
static bool still_maps(const struct mmap_event *event)
{
	char path[64], wanted[64], *line = NULL;
	bool is_found = false;
	size_t size = 0;
	FILE *maps;

	snprintf(path, sizeof(path), "/proc/%" PRIu32 "/maps", event->pid);
	snprintf(wanted, sizeof(wanted), "%08" PRIx64 "-%08" PRIx64 " ", event->start,
		 event->start + event->size);
	maps = fopen(path, "re");
	if (!maps)
		return false;
	while (!is_found && getline(&line, &size, maps) > 0)
		is_found = starts_with(line, wanted);
	free(line);
	fclose(maps);
	return is_found;
}

/* Makes *event a mapping of the file at @file, if its code has such a place. */
static bool claim_for_file(const struct image *image, const char *file, const char *path,
			   struct mmap_event *event)
{
	struct mapped_range range = { event->start, event->size, 0 };
	struct stat status;

	if (!layout_place_range(image, &range) || stat(file, &status) < 0)
		return false;
	event->path = path;
	event->offset = range.offset;
	event->identity = (struct file_identity){ .device = status.st_dev, .inode = status.st_ino };
	return true;
}

static bool claim_for_executable(struct moved_text *moved, struct mmap_event *event)
{
	struct mmap_event claimed = *event;
	struct image *image;
	struct diag ignored;
	char link[64];
	ssize_t length;
	bool is_claimed;

	snprintf(link, sizeof(link), "/proc/%" PRIu32 "/exe", event->pid);
	length = readlink(link, moved->path, sizeof(moved->path) - 1);
	if (length <= 0 || image_open(link, &image, &ignored) < 0)
		return false;
	moved->path[length] = '\0';
	is_claimed = claim_for_file(image, link, moved->path, &claimed) && still_maps(event);
	image_close(image);
	if (is_claimed)
		*event = claimed;
	return is_claimed;
}

/* The kernel cuts a command's name short, a server may add to it, and so may a target's suffix. */
static bool is_named_like(const struct moved_text *moved, uint32_t pid, const char *path)
{
	const char *name = basename(path);

	return moved->named_pid == pid && moved->command[0] &&
	       (starts_with(name, moved->command) || starts_with(moved->command, name));
}

void moved_text_claim(struct moved_text *moved, const struct address_space *space,
		      const struct objects *objects, const struct recording_target *target,
		      struct mmap_event *event)
{
	const struct mapping *before = space ? space_find(space, event->start - 1) : NULL;
	struct mapped_range *unclaimed = &moved->unclaimed;

	if (before && before->start + before->size == event->start &&
	    !moved_text_may_be(object_of(objects, before)->path)) {
		const struct object *object = object_of(objects, before);

		snprintf(moved->path, sizeof(moved->path), "%s%s", object->path,
			 object->is_deleted ? " (deleted)" : "");
		event->path = moved->path;
		event->offset = location_offset(event->start + before->to_location);
		event->identity = object->identity;
		return;
	}
	if (claim_for_executable(moved, event))
		return;
	if (target && is_named_like(moved, event->pid, target->path) &&
	    claim_for_file(target->image, target->path, target->path, event))
		return;
	if (moved->unclaimed_pid != event->pid ||
	    unclaimed->start + unclaimed->size != event->start)
		*unclaimed = (struct mapped_range){ .start = event->start };
	moved->unclaimed_pid = event->pid;
	unclaimed->size += event->size;
}

void moved_text_extend(struct moved_text *moved, struct mmap_event *event)
{
	struct mapped_range copy = moved->unclaimed;

	if (moved->unclaimed_pid != event->pid)
		return;
	moved->unclaimed = (struct mapped_range){ 0 };
	if (copy.start + copy.size != event->start || copy.size > event->offset)
		return;
	event->start -= copy.size;
	event->offset -= copy.size;
	event->size += copy.size;
}
