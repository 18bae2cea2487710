#include "binary/parts.h"

#include "binary/debug_sections.h"
#include "binary/minidebug.h"

/* By bit number. */
static const char *const names[] = { "code", "relocations", "bat", "symbols", "lines" };

unsigned parts_of(const struct image *image)
{
	bool has_lines = image->has_symbols && !image->is_bolted && debug_sections_exist(image);

	return (has_lines ? PART_LINES : 0) | (image->has_code ? PART_CODE : 0) |
	       (image->has_relocations ? PART_RELOCATIONS : 0) | (image->has_bat ? PART_BAT : 0) |
	       (image->has_symbols ? PART_SYMBOLS : 0);
}

uint32_t contents_symbol_count(const struct image *image)
{
	struct minidebug minidebug = { 0 };
	struct diag ignored;
	uint32_t count;

	minidebug_open(image, &minidebug, &ignored);
	count = image_symbol_count(image) + minidebug_symbol_count(&minidebug);
	minidebug_close(&minidebug);
	return count;
}

struct contents contents_of(const struct image *image)
{
	return (struct contents){ parts_of(image), contents_symbol_count(image),
				  image_code_hash(image) };
}

int contents_refuse(const struct id *id, int error, struct diag *diag)
{
	return diag_fail(diag, error,
			 "lbrd has other code under the same build-id; give each build its own, as "
			 "-Wl,--build-id=sha1 does, or delete the stored one and its counts with "
			 "'lbrctl forget %s'",
			 id->text);
}

struct parts_text parts_format(unsigned parts)
{
	struct parts_text result = { "" };
	char *end = result.text;

	for (size_t bit = 0; bit < ARRAY_SIZE(names); bit++)
		if (parts >> bit & 1)
			end = stpcpy(stpcpy(end, end > result.text ? "," : ""), names[bit]);
	return result;
}

int parts_parse(const char *text, unsigned *out, struct diag *diag)
{
	unsigned parts = 0;

	while (*text) {
		size_t length = strcspn(text, ","), bit = 0;

		while (bit < ARRAY_SIZE(names) &&
		       (strlen(names[bit]) != length || !starts_with(text, names[bit])))
			bit++;
		if (bit == ARRAY_SIZE(names))
			return diag_fail(diag, -EINVAL, "'%.*s' is none of %s",
					 (int)MIN(length, 40), text, parts_format(PARTS_ALL).text);
		parts |= 1U << bit;
		text += length + (text[length] == ',');
	}
	*out = parts;
	return 0;
}

struct parts_state parts_state(unsigned parts, bool is_bolted)
{
	if (!(parts & (PART_CODE | PART_SYMBOLS)))
		return (struct parts_state){ "no file", "no file", true };
	if (!(parts & PART_CODE))
		return (struct parts_state){ "debug only", "debug only", true };
	if (!(parts & PART_SYMBOLS))
		return (struct parts_state){ "stripped", "stripped", true };
	if (is_bolted && !(parts & PART_BAT))
		return (struct parts_state){ "no BAT", "no BAT", true };
	if (is_bolted)
		return (struct parts_state){ "bolted", "BOLTed", false };
	if (parts & PART_RELOCATIONS)
		return (struct parts_state){ "relocs", "relocations", false };
	return (struct parts_state){ "symbols", "no relocations", false };
}
