/* text.h - keeps users' text (symbols, labels, paths) from acting as anything but text. */
#pragma once

#include "base/util.h"

/* The length of the printable UTF-8 character at @text; 0 for a control character, the
 * terminating NUL or a malformed sequence. */
size_t text_printable_length(const char *text);

/* Replaces each byte that is not part of a printable character with '?'. The result is safe in
 * a terminal, a log line, an HTTP header and a JSON string. */
void text_sanitize(char *text);
