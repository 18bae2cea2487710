/* byte_stream.h - a window onto the bytes of a file or a pipe, read once from start to end.
 *
 * A regular file is mapped, so all of it is in the window and pointers into it stay good until
 * byte_stream_close(). Anything else goes through a buffer, and byte_stream_fill() moves its bytes.
 */
#pragma once

#include "base/diag.h"

enum {
	BYTE_STREAM_MAX_WINDOW_BYTES = 1 << 28
};

struct byte_stream {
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
int byte_stream_open(struct byte_stream *stream, int fd, struct diag *diag);
void byte_stream_close(struct byte_stream *stream);

/* Widens the window to at least @bytes, or to the end of the input if that comes first. */
int byte_stream_fill(struct byte_stream *stream, size_t bytes, struct diag *diag);

static inline void byte_stream_consume(struct byte_stream *stream, size_t bytes)
{
	stream->data += bytes;
	stream->length -= bytes;
	stream->offset += bytes;
}

/* Consumes any number of bytes. -ENODATA, undescribed, if the input ends first. */
int byte_stream_skip(struct byte_stream *stream, uint64_t bytes, struct diag *diag);

/* Points at a range of the input, which on a pipe must not have been consumed. -ENODATA,
 * undescribed, if the input ends first. */
int byte_stream_range(struct byte_stream *stream, uint64_t offset, uint64_t size,
		      const uint8_t **out, struct diag *diag);

/* Takes a mapped file's pages out of the resident set; they stay readable. Those below @offset go
 * with the next call, since a counter may be reading them until then. */
void byte_stream_release(struct byte_stream *stream, uint64_t offset);
