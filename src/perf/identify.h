/* identify.h - decides which ELF file on disk a recorded object was.
 *
 * A path proves nothing: the file may have been replaced, or have been in a container or on another
 * machine. A build-id vouches for the code, except that all BOLTed variants of one input share one.
 * Device and inode prove the file, on the machine that was recorded, unless it was written to
 * since.
 */
#pragma once

#include "perf/objects.h"
#include "perf/recording.h"

struct found_file {
	struct image *image;
	char *file;
	bool is_proven;	  /* else the recording only fails to contradict it */
	bool is_original; /* the very file that ran, and no copy */
};

/*
 * Takes the file that is held for the object. If there is none, it looks at its path, in its
 * process's root and mappings, and in perf's cache.
 * @ended is when the recording was last written, or 0. Returns FATE_KEPT and fills *out, or the
 * reason why not, or -ENOMEM.
 */
int identify_file(const struct object *object, struct timespec ended, struct found_file *out);
void found_file_free(struct found_file *found);

/* Whether @file, a regular file with this @status, is the inode that was recorded. */
bool identify_same_inode(const struct file_identity *identity, const char *file,
			 const struct stat *status);

/* perf keeps only the first 20 bytes of a longer id. */
bool identify_has_build_id(const struct image *image, const struct id *recorded);

/* How sure it is that an object is the target, in rising order. */
enum target_match {
	TARGET_NONE,
	TARGET_OTHER_BUILD, /* it has the target's name or build-id, but is known to differ */
	TARGET_BY_STEM,	    /* "app" for the target "app.relocs", when build-ids are ignored */
	TARGET_BY_NAME,
	TARGET_BY_BUILD_ID, /* of a BOLTed file */
	TARGET_BY_BUILD_ID_AND_NAME,
	TARGET_SAME,
};

/* Returns an enum target_match, or -ENOMEM. Leaves in *found, which starts zeroed, the file that
 * the object was, if it had to look for that and found it. */
int identify_as_target(const struct object *object, struct timespec ended,
		       const struct recording_target *target, struct found_file *found);

/* No address of the object is this far from another. Never 0. @target may be NULL. */
uint64_t identify_memory_span(const struct object *object, const struct recording_target *target);
