/* demangle.h - C++ and Rust symbols as their authors wrote them. Threads: any. */
#pragma once

#include "base/util.h"

enum {
	/* Longer symbols, and those that would grow past the buffer, are left as they are. */
	DEMANGLE_SYMBOL_MAX_BYTES = 1024,
	DEMANGLE_BUFFER_BYTES = 8192,
};

enum demangle_style {
	DEMANGLE_FULL,	    /* "ns::f<int>(char const*)" */
	DEMANGLE_NAME_ONLY, /* "ns::f<int>" */
};

struct demangle_buffer {
	char text[DEMANGLE_BUFFER_BYTES];
};

/* Returns the text in @buffer, or @symbol itself if it cannot be demangled. A suffix such as
 * ".cold", "@PLT" or "/1" is kept; Rust's hashes are dropped. The result is still a user's text. */
const char *demangle(const char *symbol, enum demangle_style style, struct demangle_buffer *buffer);
