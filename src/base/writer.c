#include "base/writer.h"

#include "base/file.h"
#include "base/text.h"
#include "base/vec.h"

/* Few system calls, yet small enough to stay in the L2 cache. */
#define DRAIN_BYTES ((size_t)256 << 10)

static int drain_to_fd(void *fd, const void *data, size_t length)
{
	return file_write_all(*(int *)fd, data, length);
}

struct writer writer_to_fd(int *fd)
{
	return (struct writer){ .drain = drain_to_fd, .context = fd };
}

/* Having no room sends every later write to writer_make_room(), which refuses it. */
static void fail(struct writer *writer, int error)
{
	writer->error = error;
	writer->length = 0;
	writer->capacity = 0;
}

static void drain(struct writer *writer, const void *data, size_t length)
{
	int ret = writer->drain(writer->context, data, length);

	if (ret < 0)
		fail(writer, ret);
}

int writer_flush(struct writer *writer)
{
	if (writer->drain && writer->length) {
		drain(writer, writer->data, writer->length);
		writer->length = 0;
	}
	return writer->error;
}

int writer_finish(struct writer *writer, struct diag *diag)
{
	errno = -writer_flush(writer);
	return errno ? diag_errno(diag, "cannot write the output") : 0;
}

void writer_free(struct writer *writer)
{
	free(writer->data);
	*writer = (struct writer){ 0 };
}

char *writer_make_room(struct writer *writer, size_t bytes)
{
	if (writer_flush(writer) < 0)
		return NULL;
	if (writer->capacity - writer->length <= bytes)
		writer->data = vec_grow(writer->data, &writer->capacity, writer->length,
					MAX(bytes + 1, writer->drain ? DRAIN_BYTES : 0), 1);
	if (writer->capacity - writer->length <= bytes) {
		fail(writer, -ENOMEM);
		return NULL;
	}
	return writer->data + writer->length;
}

void writer_bytes(struct writer *writer, const void *data, size_t length)
{
	char *at;

	if (writer->drain && length >= DRAIN_BYTES / 2) {
		if (writer_flush(writer) == 0)
			drain(writer, data, length);
		return;
	}
	at = writer_reserve(writer, length);
	if (at && length)
		writer_commit(writer, mempcpy(at, data, length));
}

void writer_append(struct writer *writer, const struct writer *part)
{
	if (part->error && !writer->error)
		fail(writer, part->error);
	writer_bytes(writer, part->data, part->length);
}

void writer_text(struct writer *writer, const char *text)
{
	writer_bytes(writer, text, strlen(text));
}

void writer_printable(struct writer *writer, const char *text)
{
	char *at = writer_reserve(writer, strlen(text) + 1);

	if (!at)
		return;
	writer_commit(writer, stpcpy(at, text));
	text_sanitize(at);
}

void writer_printf(struct writer *writer, const char *format, ...)
{
	size_t room = 128;

	for (char *at; (at = writer_reserve(writer, room));) {
		va_list args;
		int length;

		va_start(args, format);
		length = vsnprintf(at, room, format, args);
		va_end(args);
		if (length < 0) {
			fail(writer, -EOVERFLOW);
			return;
		}
		if ((size_t)length < room) {
			writer_commit(writer, at + length);
			return;
		}
		room = (size_t)length + 1;
	}
}

void writer_uleb(struct writer *writer, uint64_t value)
{
	char *at = writer_reserve(writer, PUT_NUMBER_MAX);

	if (at)
		writer_commit(writer, put_uleb(at, value));
}

void writer_sleb(struct writer *writer, int64_t value)
{
	char *at = writer_reserve(writer, PUT_NUMBER_MAX);

	if (!at)
		return;
	for (; value < -64 || value >= 64; value >>= 7)
		*at++ = (char)(value | 0x80);
	*at++ = (char)(value & 0x7f);
	writer_commit(writer, at);
}

const char *writer_string(struct writer *writer)
{
	char *end = writer_reserve(writer, 1);

	if (!end)
		return NULL;
	*end = '\0';
	return writer->data;
}
