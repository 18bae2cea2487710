/* moved_text.h - follows code that a program has copied into other memory at the same address.
 *
 * Servers do that to run from huge pages. The copy is anonymous memory, a memfd or a file on
 * hugetlbfs, and is still the code of the file that it came from. What shows that depends on when
 * perf began:
 *
 *  - If perf saw the move, the new mapping lies over the old. Over the program's own text that is
 *    proof. A library may have been unloaded instead, which leaves no event, so there the new
 *    mapping must also look like a copy: inside the old, and most of it or in whole huge pages.
 *  - If not, perf lists what the process has, by rising address. A piece of the file's text that
 *    stayed right before or after the copy shows where that came from.
 *  - If no piece stayed, the copy must have the place and size of the code of the process's
 *    executable, which /proc tells while the process lives, or of a target that has its name.
 *
 * Threads: one caller.
 */
#pragma once

#include "perf/layout.h"
#include "perf/recording.h"
#include "perf/tasks.h"

enum {
	MOVED_TEXT_COMMAND_SIZE = 16 /* the kernel's TASK_COMM_LEN */
};

/* A zeroed one is ready. It remembers the process that perf is listing. */
struct moved_text {
	uint32_t named_pid, unclaimed_pid;
	char command[MOVED_TEXT_COMMAND_SIZE];
	struct mapped_range unclaimed; /* the latest memory that may be a copy of what follows it */
	char path[PATH_MAX];
};

/* Whether a mapping with this name can hold a copy. */
bool moved_text_may_be(const char *path);

void moved_text_name(struct moved_text *moved, uint32_t pid, const char *command, size_t length);

/* Whether a mapping for which moved_text_may_be() is a copy of the code that @space has there. */
bool moved_text_replaces(const struct address_space *space, const struct objects *objects,
			 const struct mmap_event *event);

/* For such a mapping in a process that has not run yet: if it is a copy, makes *event a mapping of
 * the file that it came from. The path lasts until the next call. */
void moved_text_claim(struct moved_text *moved, const struct address_space *space,
		      const struct objects *objects, const struct recording_target *target,
		      struct mmap_event *event);

/* Extends the mapping of a file back over a copy that was listed just before it. */
void moved_text_extend(struct moved_text *moved, struct mmap_event *event);
