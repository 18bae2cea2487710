/* cursor.h - reads little-endian numbers and varints from untrusted bytes.
 *
 * A read past the end yields 0 and sets `failed` for good, so a caller reads a whole record
 * and checks once.
 */
#pragma once

#include "base/util.h"

struct cursor {
	const uint8_t *at, *end;
	bool failed;
};

static inline struct cursor cursor_over(const void *data, size_t length)
{
	const uint8_t *at = data;

	return (struct cursor){ .at = at, .end = length ? at + length : at };
}

static inline size_t cursor_left(const struct cursor *cursor)
{
	return (size_t)(cursor->end - cursor->at);
}

static inline void cursor_fail(struct cursor *cursor)
{
	cursor->at = cursor->end;
	cursor->failed = true;
}

/* Steps over @length bytes and returns them, or NULL. */
static inline const uint8_t *cursor_take(struct cursor *cursor, uint64_t length)
{
	const uint8_t *start = cursor->at;

	if (unlikely(length > cursor_left(cursor))) {
		cursor_fail(cursor);
		return NULL;
	}
	if (length)
		cursor->at += length;
	return start;
}

/* An unsigned number of 1 to 8 bytes. */
static inline uint64_t cursor_uint(struct cursor *cursor, size_t bytes)
{
	const uint8_t *at = cursor_take(cursor, bytes);
	uint64_t value = 0;

	if (at)
		memcpy(&value, at, bytes);
	return value;
}

static inline uint64_t cursor_uleb(struct cursor *cursor)
{
	uint64_t value = 0;

	for (unsigned shift = 0; shift < 64 && cursor->at < cursor->end; shift += 7) {
		uint8_t byte = *cursor->at++;

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	cursor_fail(cursor);
	return 0;
}

static inline int64_t cursor_sleb(struct cursor *cursor)
{
	size_t before = cursor_left(cursor);
	uint64_t value = cursor_uleb(cursor);
	size_t bits = 7 * (before - cursor_left(cursor));

	if (bits && bits < 64 && value >> (bits - 1))
		value |= UINT64_MAX << bits;
	return (int64_t)value;
}

/* A NUL-terminated string, or "". */
static inline const char *cursor_string(struct cursor *cursor)
{
	size_t left = cursor_left(cursor);
	const uint8_t *text =
		cursor_take(cursor, (left ? strnlen((const char *)cursor->at, left) : 0) + 1);

	return text ? (const char *)text : "";
}
