/* writer.h - buffered output, to memory or to anything that takes bytes.
 *
 * The first failure sticks and later writes do nothing, so a caller writes freely and checks
 * once, with writer_flush(). A zeroed writer collects everything in data[0..length).
 */
#pragma once

#include "base/diag.h"

struct writer {
	char *data;
	size_t length, capacity;
	int error;
	/* If set, takes all of the bytes whenever the buffer is full: 0 or a negative errno. */
	int (*drain)(void *context, const void *data, size_t length);
	void *context;
};

/* A writer that drains into *fd, which must outlive it. */
struct writer writer_to_fd(int *fd);

/* Drains what is buffered, if there is a drain. Returns the first failure, or 0. */
int writer_flush(struct writer *writer);
/* Like writer_flush(), and describes a failure. */
int writer_finish(struct writer *writer, struct diag *diag);
void writer_free(struct writer *writer);

char *writer_make_room(struct writer *writer, size_t bytes);

/* Space for up to @bytes, or NULL after a failure. writer_commit() says how far it was filled. */
static inline char *writer_reserve(struct writer *writer, size_t bytes)
{
	if (likely(writer->capacity - writer->length > bytes))
		return writer->data + writer->length;
	return writer_make_room(writer, bytes);
}

static inline void writer_commit(struct writer *writer, const char *end)
{
	writer->length = (size_t)(end - writer->data);
}

void writer_bytes(struct writer *writer, const void *data, size_t length);
/* Writes what the memory writer @part holds, or takes over its failure. */
void writer_append(struct writer *writer, const struct writer *part);
void writer_text(struct writer *writer, const char *text);
/* Writes a user's text as text_sanitize() would leave it. */
void writer_printable(struct writer *writer, const char *text);
void writer_printf(struct writer *writer, const char *format, ...) PRINTF_LIKE(2, 3);
void writer_uleb(struct writer *writer, uint64_t value);
void writer_sleb(struct writer *writer, int64_t value);

/* What a memory writer holds, with a NUL after it; NULL after a failure. */
const char *writer_string(struct writer *writer);

/* For hot loops, inside reserved space. Each returns the end of what it wrote. */
enum {
	PUT_NUMBER_MAX = 20
};

static inline char *put_hex(char *at, uint64_t value)
{
	char *end = at + (67 - __builtin_clzll(value | 1)) / 4;

	for (char *digit = end; digit > at; value >>= 4)
		*--digit = "0123456789abcdef"[value & 15];
	return end;
}

static inline char *put_decimal(char *at, uint64_t value)
{
	char *end = at + 1;

	for (uint64_t rest = value; rest >= 10; rest /= 10)
		end++;
	for (char *digit = end; digit > at; value /= 10)
		*--digit = (char)('0' + value % 10);
	return end;
}

static inline char *put_uleb(char *at, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*at++ = (char)(value | 0x80);
	*at++ = (char)value;
	return at;
}
