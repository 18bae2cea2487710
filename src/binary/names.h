/* names.h - functions as people name them: demangled, and together with their cold parts. */
#pragma once

#include "base/demangle.h"
#include "binary/binary.h"

/* The function that @function is a fragment of, or @function itself. */
const struct function *function_whole(const struct binary *binary, const struct function *function);

/* The length of "foo" in "foo.org.0", as BOLT calls the place that it moved foo from; for any other
 * @symbol, its whole length. */
size_t symbol_length_before_bolt(const char *symbol);

/* What a view calls @function: demangled, printable, cut to the buffer, and without the "/1" of a
 * static function. The result lies in @buffer. */
const char *function_title(const struct function *function, enum demangle_style style,
			   struct demangle_buffer *buffer);

/*
 * The whole function that a user means by @text. The first of these that fits any decides: an
 * address in it ("0x4010"), a name as in fdata ("foo/2", "foo/a.c/1"), a symbol or demangled name,
 * that without parameters, that without a compiler's suffix (".isra.0"), that without template
 * arguments and ABI tags, that without namespaces. Any name may end in the "/2" of a static
 * function.
 *
 *   -ENOENT    there is none
 *   -ENOTUNIQ  there are several, which the description lists
 */
int function_find(const struct binary *binary, const char *text, const struct function **out,
		  struct diag *diag);
