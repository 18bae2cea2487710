#include "perf/byte_stream.h"

enum {
	BUFFER_BYTES = 1 << 20,
	RELEASE_STEP_BYTES = 1 << 21, /* a multiple of every page size */
};

static bool map_file(struct byte_stream *stream, const struct stat *status)
{
	void *data;

	if (!S_ISREG(status->st_mode) || !status->st_size || lseek(stream->fd, 0, SEEK_CUR) != 0)
		return false;
	data = mmap(NULL, (size_t)status->st_size, PROT_READ, MAP_PRIVATE, stream->fd, 0);
	if (data == MAP_FAILED)
		return false;
	stream->data = stream->buffer = data;
	stream->size = stream->length = stream->capacity = (size_t)status->st_size;
	stream->modified = status->st_mtim;
	stream->is_mapped = stream->has_ended = true;
	return true;
}

int byte_stream_open(struct byte_stream *stream, int fd, struct diag *diag)
{
	struct stat status;

	*stream = (struct byte_stream){ .fd = fd };
	if (fstat(fd, &status) < 0)
		return diag_errno(diag, "cannot read");
	if (S_ISDIR(status.st_mode))
		return diag_fail(diag, -EISDIR,
				 "this is a directory; pass one from perf record --threads "
				 "through perf script");
	if (map_file(stream, &status))
		return 0;
	/* A wider pipe means fewer wakeups, and fewer samples lost while perf waits for us. */
	if (S_ISFIFO(status.st_mode))
		(void)fcntl(fd, F_SETPIPE_SZ, BUFFER_BYTES);
	stream->data = stream->buffer = malloc(BUFFER_BYTES);
	stream->capacity = BUFFER_BYTES;
	return stream->buffer ? 0 : diag_nomem(diag);
}

void byte_stream_close(struct byte_stream *stream)
{
	if (stream->is_mapped)
		munmap(stream->buffer, stream->capacity);
	else
		free(stream->buffer);
	*stream = (struct byte_stream){ .fd = -1 };
}

static int make_room(struct byte_stream *stream, size_t bytes, struct diag *diag)
{
	uint8_t *larger;

	if (bytes > BYTE_STREAM_MAX_WINDOW_BYTES)
		return diag_fail(diag, -EFBIG, "offset %" PRIu64 ": a header is over %d MiB long",
				 stream->offset, BYTE_STREAM_MAX_WINDOW_BYTES >> 20);
	stream->data = memmove(stream->buffer, stream->data, stream->length);
	if (bytes <= stream->capacity)
		return 0;
	bytes = MAX(bytes, 2 * stream->capacity);
	larger = realloc(stream->buffer, bytes);
	if (!larger)
		return diag_nomem(diag);
	stream->data = stream->buffer = larger;
	stream->capacity = bytes;
	return 0;
}

int byte_stream_fill(struct byte_stream *stream, size_t bytes, struct diag *diag)
{
	int ret;

	if (stream->length >= bytes || stream->has_ended)
		return 0;
	ret = make_room(stream, bytes, diag);
	if (ret < 0)
		return ret;
	while (stream->length < bytes && !stream->has_ended) {
		ssize_t got = read(stream->fd, stream->buffer + stream->length,
				   stream->capacity - stream->length);

		if (got < 0 && errno != EINTR)
			return diag_errno(diag, "cannot read");
		stream->has_ended = got == 0;
		stream->length += (size_t)MAX(got, 0);
	}
	return 0;
}

int byte_stream_skip(struct byte_stream *stream, uint64_t bytes, struct diag *diag)
{
	while (bytes) {
		int ret = byte_stream_fill(stream, 1, diag);
		size_t step = MIN(bytes, stream->length);

		if (ret < 0)
			return ret;
		if (!step)
			return -ENODATA;
		byte_stream_consume(stream, step);
		bytes -= step;
	}
	return 0;
}

int byte_stream_range(struct byte_stream *stream, uint64_t offset, uint64_t size,
		      const uint8_t **out, struct diag *diag)
{
	uint64_t first = stream->is_mapped ? 0 : stream->offset, end;
	int ret;

	if (offset < first)
		return diag_fail(diag, -ESPIPE,
				 "the header at offset %" PRIu64 " cannot be reached on a pipe",
				 offset);
	if (__builtin_add_overflow(offset, size, &end))
		return -ENODATA;
	ret = byte_stream_fill(stream, end - first, diag);
	if (ret < 0)
		return ret;
	if (end > stream->offset + stream->length)
		return -ENODATA;
	*out = stream->is_mapped ? stream->buffer + offset : stream->data + (offset - first);
	return 0;
}

void byte_stream_release(struct byte_stream *stream, uint64_t offset)
{
	size_t end = stream->next_release;

	stream->next_release = offset / RELEASE_STEP_BYTES * RELEASE_STEP_BYTES;
	if (!stream->is_mapped || end <= stream->released)
		return;
	(void)madvise(stream->buffer + stream->released, end - stream->released, MADV_DONTNEED);
	stream->released = end;
}
