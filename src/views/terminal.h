/* terminal.h - colour and width for the text of a view. These are the only control characters
 * that a view writes, and only if its options ask for colour. */
#pragma once

#include "views/figure.h"
#include "views/view.h"

/* The first are heat levels. */
enum ink {
	INK_FAINT = 0,
	INK_HOTTEST = HEAT_LEVELS,
	INK_PLAIN,
	INK_BOLD,
	INK_MORE,
	INK_LESS,
};

void terminal_ink(const struct options *options, enum ink ink, struct writer *out);

/* The columns that are left for a name after @used; SIZE_MAX if the output is no terminal. */
size_t terminal_room(const struct options *options, size_t used);

/* Ends a line, of which @used columns are taken, with a user's @text: printable, and cut to fit. */
void terminal_end_line(const struct options *options, size_t used, const char *text,
		       struct writer *out);
