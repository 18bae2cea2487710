/* id.h - a binary's id, in the one spelling that lbrd stores and compares.
 *
 * An id is a GNU build-id in lower-case hex, or a hash of the allocated sections if the file has
 * none. All BOLTed variants of one input share a build-id, so theirs is BUILDID-HASH.
 */
#pragma once

#include "base/diag.h"

enum {
	ID_BUILD_ID_MAX_BYTES = 64,
	ID_HASH_DIGITS = 16,
	ID_TEXT_SIZE = 2 * ID_BUILD_ID_MAX_BYTES + 1 + ID_HASH_DIGITS + 1,
};

/* Padded with NULs, so that it can be hashed and compared as bytes. Zeroed, it names nothing. */
struct id {
	char text[ID_TEXT_SIZE];
};

/* Takes upper case, a 0x prefix and perf's padding to 40 digits. -EINVAL if it is no id. */
int id_parse(const char *text, size_t length, struct id *out, struct diag *diag);

/* @length is 1 to ID_BUILD_ID_MAX_BYTES. */
struct id id_from_build_id(const uint8_t *bytes, size_t length);

/* The id of the BOLTed file with this build-id and content hash. */
struct id id_of_variant(const struct id *build_id, uint64_t hash);

/* Sorts @ids, drops the repeats, and returns how many are left. */
size_t id_sort_unique(struct id *ids, size_t count);

/* The build-id alone. */
struct id id_bare(const struct id *id);

/* From a BOLTed file's id to its input's, and from an input's to its variants' bare build-id:
 * BOLT flips the last bit. */
struct id id_across_bolt(const struct id *id);

/* The first digits of its build-id and of its hash, for people to tell ids apart. It is no id. */
struct id id_short(const struct id *id);

/* Whether @bare is the build-id of the BOLTed file @variant. */
bool id_is_bare_of(const struct id *bare, const struct id *variant);

static inline bool id_is_variant(const struct id *id)
{
	return strchr(id->text, '-');
}

/* Orders two of struct id, or of a struct that starts with one, as qsort() and tsearch() want. */
static inline int id_compare(const void *a, const void *b)
{
	return strcmp(((const struct id *)a)->text, ((const struct id *)b)->text);
}

static inline bool id_equal(const struct id *a, const struct id *b)
{
	return strcmp(a->text, b->text) == 0;
}
