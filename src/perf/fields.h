/* fields.h - finds the fields in a line of `perf script`, without being told which it has.
 *
 * perf prints those that -F selects in this order:
 *
 *	comm pid/tid [cpu] misc time: period event: addr sym (dso) ... ip sym (dso) brstack
 *
 * Commands and symbols may hold spaces or look like numbers, so the CPU, the time and the event
 * serve as landmarks, and an address is known by its 16 columns after a blank.
 */
#pragma once

#include "perf/stacks.h"

struct span {
	const char *at, *end;
};

struct fields {
	/* Without a landmark right after it, any of these numbers may be the task. */
	uint32_t tasks[4];
	size_t task_count;
	bool has_landmark;
	bool is_at_time_zero;
	struct span event; /* without its last colon; empty if there is none */
	size_t address_count;
	uint64_t first_address, last_address;
	size_t end_columns; /* of the last word and its padding, if that is an address; else 0 */
	struct span record; /* what follows "PERF_RECORD_", or NULLs */
	struct span stack;  /* to the end of the line, or NULLs */
};

/* @line has no line ending. */
void fields_split(struct span line, struct fields *out);

/* Parses "0xFROM/0xTO/FLAGS..." entries, as a counter's parse(). */
int fields_parse_stack(const char *text, size_t length, struct branch *branches);

/* The number of entries in @stack, or 0 if the last has fewer parts than the first or than any
 * version of perf prints. */
size_t fields_whole_depth(struct span stack);

static inline size_t span_length(struct span span)
{
	return (size_t)(span.end - span.at);
}

/* Each of these steps over what it finds at the start of @span, if it does. */
bool span_take(struct span *span, const char *text);
bool span_take_hex(struct span *span, uint64_t *out); /* up to 16 digits, with or without 0x */
bool span_take_decimal(struct span *span, uint64_t *out);
bool span_take_id(struct span *span, uint32_t *out); /* a PID, or -1 */
void span_skip_blanks(struct span *span);
