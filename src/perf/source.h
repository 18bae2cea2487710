/* source.h - a window onto the bytes of a file or a pipe, read once from start to end.
 *
 * A regular file is mapped, so all of it is in the window and pointers into it stay good until
 * source_close(). Anything else goes through a buffer, and source_fill() moves its bytes.
 */
#pragma once

#include <time.h>

#include "base/diag.h"

enum {
	SOURCE_MAX_WINDOW_BYTES = 1 << 28
};

struct source {
	const uint8_t *data; /* the bytes that have not been consumed */
	size_t length;
	uint64_t offset; /* of data[0] */
	bool has_ended;	 /* nothing follows the window */
	bool is_mapped;
	uint64_t size;		  /* of a mapped file, else 0 */
	struct timespec modified; /* of a mapped file, else 0 */
	int fd;
	uint8_t *buffer;
	size_t capacity, released, next_release;
};

/* Does not own @fd. */
int source_open(struct source *source, int fd, struct diag *diag);
void source_close(struct source *source);

/* Widens the window to at least @bytes, or to the end of the input if that comes first. */
int source_fill(struct source *source, size_t bytes, struct diag *diag);

static inline void source_consume(struct source *source, size_t bytes)
{
	source->data += bytes;
	source->length -= bytes;
	source->offset += bytes;
}

/* Consumes any number of bytes. -ENODATA, undescribed, if the input ends first. */
int source_skip(struct source *source, uint64_t bytes, struct diag *diag);

/* Points at a range of the input, which on a pipe must not have been consumed. -ENODATA,
 * undescribed, if the input ends first. */
int source_range(struct source *source, uint64_t offset, uint64_t size, const uint8_t **out,
		 struct diag *diag);

/* Takes a mapped file's pages out of the resident set; they stay readable. Those below @offset go
 * with the next call, since a counter may be reading them until then. */
void source_release(struct source *source, uint64_t offset);
