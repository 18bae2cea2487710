/* scan.h - the parser's fast path, for the lines that make up nearly all input. */
#pragma once

#include "trace/trace.h"

/*
 * Turns lines from *text into up to @room traces, steps over them and returns how many. It takes
 * only T, R and B records in perf2bolt's own spelling, with no prefix and with counts of up to
 * eight digits, and never the last few before @end. It judges nothing: at any other line it
 * stops, and leaves that to the full grammar.
 */
size_t scan_branches(const char **text, const char *end, struct trace *out, size_t room);
