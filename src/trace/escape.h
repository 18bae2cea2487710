/* escape.h - text as one word of the protocol: a space is %20, and a percent sign %25. */
#pragma once

#include "base/util.h"

/* @out has room for three times the length of @value, and a NUL. */
static inline void escape(char *out, const char *value)
{
	for (; *value; value++) {
		if (*value == ' ' || *value == '%')
			out = stpcpy(out, *value == ' ' ? "%20" : "%25");
		else
			*out++ = *value;
	}
	*out = '\0';
}

/* Cuts the value off where @out is full. Any other '%' stands for itself. */
static inline void unescape(char *out, size_t size, const char *at, const char *end)
{
	for (; at < end && size > 1; size--) {
		bool is_escape = end - at >= 3 && (!memcmp(at, "%20", 3) || !memcmp(at, "%25", 3));

		*out++ = (char)(is_escape && at[2] == '0' ? ' ' : *at);
		at += is_escape ? 3 : 1;
	}
	*out = '\0';
}
