#include "base/json.h"

#include "base/text.h"
#include "base/when.h"

json_t *json_count(uint64_t count)
{
	return json_integer((json_int_t)MIN(count, COUNT_MAX));
}

json_t *json_address(uint64_t address)
{
	return json_sprintf("0x%" PRIx64, address);
}

json_t *json_printable(const char *text)
{
	char *copy = strdup(text);
	json_t *value;

	if (!copy)
		return NULL;
	text_sanitize(copy);
	value = json_string(copy);
	free(copy);
	return value;
}

json_t *json_text_or_null(const char *text)
{
	return text && *text ? json_printable(text) : json_null();
}

json_t *json_time(bool is_known, int64_t when)
{
	return is_known ? json_string(when_format(when).text) : json_null();
}

json_t *json_appended(json_t *array, json_t *item)
{
	if (json_array_append_new(array, item) == 0)
		return array;
	json_decref(array);
	return NULL;
}

json_t *json_with(json_t *object, const char *key, json_t *value)
{
	if (json_object_set_new(object, key, value) == 0)
		return object;
	json_decref(object);
	return NULL;
}

static int write_piece(const char *text, size_t length, void *writer)
{
	writer_bytes(writer, text, length);
	return 0;
}

int json_write(json_t *value, struct writer *out, struct diag *diag)
{
	int ret = json_dump_callback(value, write_piece, out,
				     JSON_INDENT(2) | JSON_REAL_PRECISION(15));

	json_decref(value);
	writer_text(out, "\n");
	return ret < 0 ? diag_nomem(diag) : 0;
}
