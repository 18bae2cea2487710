#include "base/url.h"

void url_escape(struct writer *target, const char *text)
{
	for (; *text; text++) {
		if (isalnum((unsigned char)*text) || strchr("-._~", *text))
			writer_bytes(target, text, 1);
		else
			writer_printf(target, "%%%02X", (unsigned char)*text);
	}
}

void url_add_parameter(struct writer *target, const char *name, const char *value)
{
	writer_text(target,
		    target->length && memchr(target->data, '?', target->length) ? "&" : "?");
	url_escape(target, name);
	if (value) {
		writer_text(target, "=");
		url_escape(target, value);
	}
}
