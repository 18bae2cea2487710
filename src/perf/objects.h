/* objects.h - the object files that a recording saw mapped as code, and locations within them.
 *
 * A location is an object's number and a file offset in one word. Unlike an address, it is the same
 * in every process that maps the file, and needs no ELF header. Location 0 is in no file.
 */
#pragma once

#include "base/id.h"
#include "base/vec.h"

enum {
	LOCATION_OFFSET_BITS = 40,
	LOCATION_BITS = 60, /* the bits above are free for flags */
	OBJECTS_MAX = (1 << (LOCATION_BITS - LOCATION_OFFSET_BITS)) - 1,
	OBJECT_MAX_PATH_BYTES = 4096 + 16,
	OBJECT_MAX_RANGES = 32,
};

#define LOCATION_MASK ((UINT64_C(1) << LOCATION_BITS) - 1)
#define LOCATION_OFFSET_LIMIT (UINT64_C(1) << LOCATION_OFFSET_BITS)

/* What an mmap event tells of its file, besides the path. Unknown parts are 0. */
struct file_identity {
	uint64_t device, inode, generation;
	struct id build_id;
};

/* A file that hold.h keeps open. */
struct held_file {
	char path[32]; /* of its descriptor, under /proc; empty if it is not held */
	struct timespec modified;
};

/* What one mmap event maps. */
struct mapped_range {
	uint64_t start, size, offset;
};

enum object_kind {
	OBJECT_FILE,
	OBJECT_KERNEL, /* offsets are from its symbol _text; see kernel.h */
	OBJECT_KERNEL_FROM_STEXT,
};

/* Where a recording was made. */
enum host {
	HOST_UNKNOWN,
	HOST_THIS,
	HOST_OTHER,
};

struct object {
	uint32_t number; /* from 1 */
	struct file_identity identity;
	char *path; /* without the mark of a deleted file */
	bool is_deleted;
	uint8_t kind;			 /* enum object_kind */
	uint8_t host;			 /* enum host; known once the recording has been read */
	VEC(struct mapped_range) ranges; /* the first that were mapped; see layout.h */
	/* Its latest mapping, through which /proc may still reach it. */
	uint32_t pid;
	uint64_t start, end;
	uint64_t memory_span; /* bytes from its first segment to its last; 0 until it is needed */
	struct held_file held;
	bool has_doubtful_id; /* perf looked its build-id up by the path */
	/* Of a copy for one label set, as cgroups.h makes them; else NULL. */
	struct object *original;
	struct labelled_traces *labelled;
	uint64_t unmapped_samples; /* in no file, of the processes whose program it is */
};

struct objects {
	VEC(struct object *) all; /* by number */
	struct object_entry *by_key;
	struct path_entry *by_path;
};

static inline uint32_t location_object(uint64_t location)
{
	return (uint32_t)((location & LOCATION_MASK) >> LOCATION_OFFSET_BITS);
}

static inline uint64_t location_offset(uint64_t location)
{
	return location & (LOCATION_OFFSET_LIMIT - 1);
}

/* The one object with this path and identity, added if it is new. */
int objects_intern(struct objects *objects, const char *path, const struct file_identity *identity,
		   struct object **out, struct diag *diag);

/* The one copy of @object's file for @set, added if it is new. That for NULL is the original. */
int objects_copy(struct objects *objects, struct object *object, struct labelled_traces *set,
		 struct object **out, struct diag *diag);

/* Notes a mapping, unless one of that part of the file is known. 0 or -ENOMEM. */
int object_add_range(struct object *object, struct mapped_range range);

/* The length of a recorded path without the mark of a deleted file. */
size_t object_path_length(const char *path, size_t length);

/* Takes one row of the table of build-ids, which may come before or after the mappings. */
int objects_list_id(struct objects *objects, const char *path, const struct id *id,
		    struct diag *diag);

/* The build-id from its mmap event, or else from the rows so far, unless its path stood for
 * several files. NULL if there is none. */
const struct id *object_build_id(const struct object *object);

void objects_free(struct objects *objects);
