#include "views/terminal.h"

#include "base/text.h"

/* A name is worth a wrapped line on a narrow terminal. */
#define MIN_COLUMNS ((size_t)24)

void terminal_ink(const struct options *options, enum ink ink, struct writer *out)
{
	/* Each is legible on a light and on a dark ground. */
	static const char *const codes[] = {
		[INK_FAINT] = "0;2", "0;38;5;61",	  "0;38;5;32",	       "0;38;5;36",
		"0;38;5;178",	     "0;38;5;208",	  "0;38;5;196",	       [INK_PLAIN] = "0",
		[INK_BOLD] = "0;1",  [INK_MORE] = "0;31", [INK_LESS] = "0;32",
	};

	if (options->color)
		writer_printf(out, "\033[%sm", codes[ink]);
}

size_t terminal_room(const struct options *options, size_t used)
{
	return options->width ? MAX(options->width, used + MIN_COLUMNS) - used : SIZE_MAX;
}

void terminal_end_line(const struct options *options, size_t used, const char *text,
		       struct writer *out)
{
	size_t room = terminal_room(options, used);
	bool is_cut = strlen(text) > room;

	for (room -= is_cut ? strlen("...") : 0; *text && room; room--) {
		size_t length = text_printable_length(text);

		writer_bytes(out, length ? text : "?", MAX(length, 1));
		text += MAX(length, 1);
	}
	writer_text(out, *text ? "..." : "");
	terminal_ink(options, INK_PLAIN, out);
	writer_text(out, "\n");
}
