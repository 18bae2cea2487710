#include "base/text.h"

size_t text_printable_length(const char *text)
{
	/* By length. Two bytes start above the C1 controls, which terminals obey too. */
	static const uint32_t smallest[] = { 0, 0, 0xa0, 0x800, 0x10000 };
	const uint8_t *bytes = (const uint8_t *)text;
	size_t length;
	uint32_t code;

	if (bytes[0] < 0x80)
		return bytes[0] >= ' ' && bytes[0] != 0x7f;
	if (bytes[0] < 0xc2 || bytes[0] > 0xf4)
		return 0;
	length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
	code = bytes[0] & (0x7f >> length);
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	if (code < smallest[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return 0;
	/* Separators of lines, and what reorders the text that follows. */
	if ((code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069))
		return 0;
	return length;
}

void text_sanitize(char *text)
{
	while (*text) {
		size_t length = text_printable_length(text);

		if (!length)
			*text++ = '?';
		text += length;
	}
}
