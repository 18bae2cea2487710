#include "perf/source.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
	BUFFER_BYTES = 1 << 20,
	RELEASE_STEP_BYTES = 1 << 21, /* a multiple of every page size */
};

static bool map_file(struct source *source, const struct stat *status)
{
	void *data;

	if (!S_ISREG(status->st_mode) || !status->st_size || lseek(source->fd, 0, SEEK_CUR) != 0)
		return false;
	data = mmap(NULL, (size_t)status->st_size, PROT_READ, MAP_PRIVATE, source->fd, 0);
	if (data == MAP_FAILED)
		return false;
	source->data = source->buffer = data;
	source->size = source->length = source->capacity = (size_t)status->st_size;
	source->modified = status->st_mtim;
	source->is_mapped = source->has_ended = true;
	return true;
}

int source_open(struct source *source, int fd, struct diag *diag)
{
	struct stat status;

	*source = (struct source){ .fd = fd };
	if (fstat(fd, &status) < 0)
		return diag_errno(diag, "cannot read");
	if (S_ISDIR(status.st_mode))
		return diag_fail(diag, -EISDIR,
				 "this is a directory; pass one from perf record --threads "
				 "through perf script");
	if (map_file(source, &status))
		return 0;
	/* A wider pipe means fewer wakeups, and fewer samples lost while perf waits for us. */
	if (S_ISFIFO(status.st_mode))
		(void)fcntl(fd, F_SETPIPE_SZ, BUFFER_BYTES);
	source->data = source->buffer = malloc(BUFFER_BYTES);
	source->capacity = BUFFER_BYTES;
	return source->buffer ? 0 : diag_nomem(diag);
}

void source_close(struct source *source)
{
	if (source->is_mapped)
		munmap(source->buffer, source->capacity);
	else
		free(source->buffer);
	*source = (struct source){ .fd = -1 };
}

static int make_room(struct source *source, size_t bytes, struct diag *diag)
{
	uint8_t *larger;

	if (bytes > SOURCE_MAX_WINDOW_BYTES)
		return diag_fail(diag, -EFBIG, "offset %" PRIu64 ": a header is over %d MiB long",
				 source->offset, SOURCE_MAX_WINDOW_BYTES >> 20);
	source->data = memmove(source->buffer, source->data, source->length);
	if (bytes <= source->capacity)
		return 0;
	bytes = MAX(bytes, 2 * source->capacity);
	larger = realloc(source->buffer, bytes);
	if (!larger)
		return diag_nomem(diag);
	source->data = source->buffer = larger;
	source->capacity = bytes;
	return 0;
}

int source_fill(struct source *source, size_t bytes, struct diag *diag)
{
	int ret;

	if (source->length >= bytes || source->has_ended)
		return 0;
	ret = make_room(source, bytes, diag);
	if (ret < 0)
		return ret;
	while (source->length < bytes && !source->has_ended) {
		ssize_t got = read(source->fd, source->buffer + source->length,
				   source->capacity - source->length);

		if (got < 0 && errno != EINTR)
			return diag_errno(diag, "cannot read");
		source->has_ended = got == 0;
		source->length += (size_t)MAX(got, 0);
	}
	return 0;
}

int source_skip(struct source *source, uint64_t bytes, struct diag *diag)
{
	while (bytes) {
		int ret = source_fill(source, 1, diag);
		size_t step = MIN(bytes, source->length);

		if (ret < 0)
			return ret;
		if (!step)
			return -ENODATA;
		source_consume(source, step);
		bytes -= step;
	}
	return 0;
}

int source_range(struct source *source, uint64_t offset, uint64_t size, const uint8_t **out,
		 struct diag *diag)
{
	uint64_t first = source->is_mapped ? 0 : source->offset, end;
	int ret;

	if (offset < first)
		return diag_fail(diag, -ESPIPE,
				 "the header at offset %" PRIu64 " cannot be reached on a pipe",
				 offset);
	if (__builtin_add_overflow(offset, size, &end))
		return -ENODATA;
	ret = source_fill(source, end - first, diag);
	if (ret < 0)
		return ret;
	if (end > source->offset + source->length)
		return -ENODATA;
	*out = source->is_mapped ? source->buffer + offset : source->data + (offset - first);
	return 0;
}

void source_release(struct source *source, uint64_t offset)
{
	size_t end = source->next_release;

	source->next_release = offset / RELEASE_STEP_BYTES * RELEASE_STEP_BYTES;
	if (!source->is_mapped || end <= source->released)
		return;
	(void)madvise(source->buffer + source->released, end - source->released, MADV_DONTNEED);
	source->released = end;
}
