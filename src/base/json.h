/* json.h - what jansson lacks for counts, addresses and users' text.
 *
 * A function that makes a value gives NULL when memory runs out. So does json_pack() for an
 * argument that is NULL, and it frees the others, so a whole document is checked once.
 */
#pragma once

#include <jansson.h>

#include "base/writer.h"

json_t *json_count(uint64_t count);

/* "0x4010", since JSON's numbers cannot hold every address. */
json_t *json_address(uint64_t address);

/* @text as text_sanitize() would leave it. */
json_t *json_printable(const char *text);

/* The same, but null if @text is NULL or empty. */
json_t *json_text_or_null(const char *text);

/* @when as when_format() writes it, or null if it is not known. */
json_t *json_time(bool is_known, int64_t when);

/* Takes @array and @item, and returns the longer array. */
json_t *json_appended(json_t *array, json_t *item);

/* Takes @object and @value, and returns the object with that member. */
json_t *json_with(json_t *object, const char *key, json_t *value);

/* Writes @value, indented, and takes its reference. -ENOMEM if it is NULL. */
int json_write(json_t *value, struct writer *out, struct diag *diag);
