/* url.h - builds a URL in a memory writer: the path first, then its parameters. */
#pragma once

#include "base/vec.h"
#include "base/writer.h"

/* One parameter of a URL, decoded. */
struct parameter {
	char *name;
	char *value;	 /* "" if there was none */
	bool is_refused; /* by whoever read it */
};

VEC_STRUCT(parameter_list, struct parameter);

/* Appends @text with all that has a meaning in a URL escaped. */
void url_escape(struct writer *target, const char *text);

/* Appends NAME=VALUE, or only NAME if @value is NULL. */
void url_add_parameter(struct writer *target, const char *name, const char *value);
