/* words.h - splits a line into words, as people and programs write them. Nothing is copied. */
#pragma once

#include "base/util.h"

/* Not NUL-terminated. */
struct word {
	const char *text;
	size_t length;
};

/* The arguments of "%.*s" that quote a word in a message. */
#define WORD_QUOTE(word) (int)MIN((word).length, 60), (word).text

static inline bool is_blank(char c)
{
	return c == ' ' || c == '\t' || c == '\r';
}

static inline struct word word_after(struct word word, size_t skipped)
{
	return (struct word){ word.text + skipped, word.length - skipped };
}

/* Takes @prefix off the word, if it starts so. */
static inline bool word_skip(struct word *word, const char *prefix)
{
	size_t length = strlen(prefix);

	if (word->length < length || memcmp(word->text, prefix, length) != 0)
		return false;
	*word = word_after(*word, length);
	return true;
}

static inline bool word_is(struct word word, const char *text)
{
	return word_skip(&word, text) && !word.length;
}

static inline struct word word_trim(struct word word)
{
	while (word.length && is_blank(word.text[0]))
		word = word_after(word, 1);
	while (word.length && is_blank(word.text[word.length - 1]))
		word.length--;
	return word;
}

/* The line at *text without its line feed, which lies before @end. Steps over it. A byte-order
 * mark may start any line, since files get concatenated. */
static inline struct word line_take(const char **text, const char *end)
{
	const char *feed = memchr(*text, '\n', (size_t)(end - *text));
	struct word line = { *text, (size_t)(feed - *text) };

	*text = feed + 1;
	word_skip(&line, "\xef\xbb\xbf");
	return line;
}

/* Takes the next word off @line. It is empty at the end, and at a # comment. */
static inline struct word word_take(struct word *line)
{
	const char *at = line->text, *end = at + line->length, *start;

	while (at < end && is_blank(*at))
		at++;
	if (at < end && *at == '#')
		at = end;
	/* Eight bytes at a time while none is a space or a control, for the sake of build-ids. */
	for (start = at; end - at >= 8; at += 8)
		if ((load_u64(at) - 0x2121212121212121) & ~load_u64(at) & 0x8080808080808080)
			break;
	while (at < end && !is_blank(*at))
		at++;
	*line = (struct word){ at, (size_t)(end - at) };
	return (struct word){ start, (size_t)(at - start) };
}

/* Digits only. -EINVAL, or -ERANGE above COUNT_MAX. */
static inline int word_decimal(struct word word, uint64_t *out)
{
	uint64_t value = 0;

	for (size_t i = 0; i < word.length; i++) {
		unsigned digit = (unsigned)(word.text[i] - '0');

		if (digit > 9)
			return -EINVAL;
		if (value > COUNT_MAX / 10 || value * 10 + digit > COUNT_MAX)
			return -ERANGE;
		value = value * 10 + digit;
	}
	if (!word.length)
		return -EINVAL;
	*out = value;
	return 0;
}

/* With or without 0x. -EINVAL, or -ERANGE above 64 bits. */
static inline int word_hex(struct word word, uint64_t *out)
{
	/* One more than each digit's value, so that 0 marks all other bytes. */
	static const uint8_t values[256] = {
		['0'] = 1,  2,	3,  4,	5,  6,	7, 8, 9, 10, /* digits */
		['A'] = 11, 12, 13, 14, 15, 16,		     /* upper case */
		['a'] = 11, 12, 13, 14, 15, 16,		     /* lower case */
	};
	uint64_t value = 0;

	if (!word_skip(&word, "0x"))
		word_skip(&word, "0X");
	for (size_t i = 0; i < word.length; i++) {
		unsigned digit = values[(uint8_t)word.text[i]];

		if (!digit)
			return -EINVAL;
		if (value >> 60)
			return -ERANGE;
		value = value << 4 | (digit - 1);
	}
	*out = value;
	return word.length ? 0 : -EINVAL;
}
