/* markup.h - HTML and SVG in which a user's text cannot become markup. */
#pragma once

#include "base/writer.h"

/* Like writer_printf(), but every %s is made printable and escaped, for an element or for a quoted
 * attribute. It knows only %s, %u, %zu, PRIu64, PRIx64, %g, %.Nf and %%. */
void markup(struct writer *out, const char *format, ...) PRINTF_LIKE(2, 3);
