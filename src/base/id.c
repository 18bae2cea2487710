#include "base/id.h"

#include <strings.h>

enum {
	PERF_ID_BYTES = 20,
	/* With fewer zeros at its end, an id may well be a true SHA-1. */
	MIN_PADDING_BYTES = 4,
};

static const char hex_digits[] = "0123456789abcdef";

static uint8_t digit_value(char digit)
{
	return (uint8_t)(strchr(hex_digits, tolower((unsigned char)digit)) - hex_digits);
}

static size_t count_digits(const char *text, size_t length)
{
	size_t count = 0;

	while (count < length && isxdigit((unsigned char)text[count]))
		count++;
	return count;
}

/* The length that an id had before perf padded it. Linkers write 8, 16 or 20 bytes, and the
 * last few of those may be zero by chance. */
static size_t unpadded_length(const uint8_t *bytes, size_t length)
{
	size_t used = length;

	while (used > 1 && !bytes[used - 1])
		used--;
	if (length != PERF_ID_BYTES || length - used < MIN_PADDING_BYTES)
		return length;
	return (used - 1) % 8 >= 4 ? roundup(used, 8) : used;
}

struct id id_from_build_id(const uint8_t *bytes, size_t length)
{
	struct id id = { 0 };

	assert(length > 0 && length <= ID_BUILD_ID_MAX_BYTES);
	length = unpadded_length(bytes, length);
	for (size_t i = 0; i < length; i++) {
		id.text[2 * i] = hex_digits[bytes[i] >> 4];
		id.text[2 * i + 1] = hex_digits[bytes[i] & 15];
	}
	return id;
}

static bool is_variant_suffix(const char *text, size_t length)
{
	return length == 1 + ID_HASH_DIGITS && text[0] == '-' &&
	       count_digits(text + 1, ID_HASH_DIGITS) == ID_HASH_DIGITS;
}

int id_parse(const char *text, size_t length, struct id *out, struct diag *diag)
{
	size_t start = length > 2 && strncasecmp(text, "0x", 2) == 0 ? 2 : 0;
	size_t digits = count_digits(text + start, length - start), end = start + digits;
	uint8_t bytes[ID_BUILD_ID_MAX_BYTES];
	uint64_t hash = 0;

	if (digits < 2 || digits % 2 || digits / 2 > ID_BUILD_ID_MAX_BYTES ||
	    (end < length && !is_variant_suffix(text + end, length - end)))
		return diag_fail(diag, -EINVAL, "'%.*s' is not a binary id (see 'lbrctl id')",
				 (int)MIN(length, ID_TEXT_SIZE), text);
	for (size_t i = 0; i < digits / 2; i++)
		bytes[i] = (uint8_t)(digit_value(text[start + 2 * i]) << 4 |
				     digit_value(text[start + 2 * i + 1]));
	*out = id_from_build_id(bytes, digits / 2);
	for (size_t i = end + 1; i < length; i++)
		hash = hash << 4 | digit_value(text[i]);
	if (end < length)
		*out = id_of_variant(out, hash);
	return 0;
}

struct id id_of_variant(const struct id *build_id, uint64_t hash)
{
	struct id id = id_bare(build_id);
	size_t length = strlen(id.text);

	snprintf(id.text + length, sizeof(id.text) - length, "-%016" PRIx64, hash);
	return id;
}

struct id id_bare(const struct id *id)
{
	struct id bare = { 0 };

	memcpy(bare.text, id->text, strcspn(id->text, "-"));
	return bare;
}

size_t id_sort_unique(struct id *ids, size_t count)
{
	size_t kept = 0;

	if (count > 1)
		qsort(ids, count, sizeof(*ids), id_compare);
	for (size_t i = 0; i < count; i++)
		if (!kept || !id_equal(&ids[i], &ids[kept - 1]))
			ids[kept++] = ids[i];
	return kept;
}

struct id id_across_bolt(const struct id *id)
{
	struct id other = id_bare(id);
	size_t length = strlen(other.text);

	if (length)
		other.text[length - 1] = hex_digits[digit_value(other.text[length - 1]) ^ 1];
	return other;
}

struct id id_short(const struct id *id)
{
	int digits = (int)strcspn(id->text, "-");
	struct id start = { 0 };

	snprintf(start.text, sizeof(start.text), "%.*s%.7s", MIN(digits, 12), id->text,
		 id->text + digits);
	return start;
}

bool id_is_bare_of(const struct id *bare, const struct id *variant)
{
	return starts_with(variant->text, bare->text) && variant->text[strlen(bare->text)] == '-';
}
