/* labels.h - a set of KEY=VALUE pairs, which names a group of hosts.
 *
 * A key is letters, digits and "_.-/". A value is printable UTF-8, and not empty.
 */
#pragma once

#include "base/json.h"

enum {
	LABELS_MAX = 32,
	LABEL_KEY_SIZE = 64,
	LABEL_VALUE_SIZE = 256,
	LABELS_TEXT_SIZE = 1024,
};

/*
 * The one spelling that is stored and compared: pairs in order of their keys, with a space
 * between them. In a value, a space is %20 and a percent sign %25. Padded with NULs, so that it
 * can be hashed and compared as bytes. Zeroed, it is the empty set.
 */
struct labels {
	char text[LABELS_TEXT_SIZE];
};

/* One pair, as the user wrote it. */
struct label {
	char key[LABEL_KEY_SIZE + 1]; /* with room for a selector's "!" */
	char value[LABEL_VALUE_SIZE];
};

static inline bool label_equal(const struct label *a, const struct label *b)
{
	return strcmp(a->key, b->key) == 0 && strcmp(a->value, b->value) == 0;
}

/* Reads KEY=VALUE from a command line. -EINVAL if it is a bad pair. */
int label_parse(const char *pair, struct label *out, struct diag *diag);

/* Each is -EINVAL for a bad pair, a second value for a key, or too large a set. */
int labels_add(struct labels *labels, const char *key, const char *value, struct diag *diag);
/* Adds KEY=VALUE from a command line. */
int labels_add_pair(struct labels *labels, const char *pair, struct diag *diag);
/* Adds KEY=VALUE with the escapes of the set's own spelling. */
int labels_add_escaped(struct labels *labels, const char *pair, size_t length, struct diag *diag);

/*
 * A selector is spelled like a set. It may give a key several values, which means any of them, and
 * may hold KEY!=VALUE, which labels_next() yields with the "!" at the key's end. This adds either
 * form from a command line.
 */
int labels_select(struct labels *selector, const char *pair, struct diag *diag);

/* Reads a set's or a selector's own spelling back. */
int labels_parse(const char *text, struct labels *out, struct diag *diag);

/* Like labels_parse() for text that a set has spelled, which is taken as it is. */
struct labels labels_from_stored(const char *text);

/* Yields the pairs in order. *position starts at 0. */
bool labels_next(const struct labels *labels, size_t *position, struct label *out);

/* Whether @labels has one of the values that the selector @wanted gives each key, and none of those
 * that it excludes. */
bool labels_match(const struct labels *labels, const struct labels *wanted);

/* Removes the pairs whose keys are listed in @keys, between spaces or commas. */
void labels_drop(struct labels *labels, const char *keys);

/* -EINVAL if such a list holds a word that no key can be. */
int labels_check_keys(const char *keys, struct diag *diag);

/* Writes " label.KEY=VALUE" for each pair, as a BEGIN line has them. */
void labels_write_fields(const struct labels *labels, struct writer *out);

/* The stored set @text as an object; NULL when out of memory. */
json_t *labels_json(const char *text);
