/* script_line.h - finds the fields in a line of `perf script`, without being told which it has.
 *
 * perf prints those that -F selects in this order:
 *
 *	comm pid/tid [cpu] misc time: period event: addr sym (dso) ... ip sym (dso) brstack
 *
 * Commands and symbols may hold spaces or look like numbers, so the CPU, the time and the event
 * serve as landmarks, and an address is known by its 16 columns after a blank.
 */
#pragma once

#include "perf/stack_counter.h"

struct substring {
	const char *at, *end;
};

struct script_line {
	/* Without a landmark right after it, any of these numbers may be the task. */
	uint32_t tasks[4];
	size_t task_count;
	bool has_landmark;
	bool is_at_time_zero;
	struct substring event; /* without its last colon; empty if there is none */
	uint64_t period;	/* the number between the time and the event, or 0 */
	size_t address_count;
	uint64_t first_address, last_address;
	size_t end_columns; /* of the last word and its padding, if that is an address; else 0 */
	struct substring record; /* what follows "PERF_RECORD_", or NULLs */
	struct substring stack;	 /* to the end of the line, or NULLs */
};

/* @line has no line ending. */
void script_line_split(struct substring line, struct script_line *out);

/* Parses "0xFROM/0xTO/FLAGS..." entries, as a counter's parse(). */
int script_line_parse_stack(const char *text, size_t length, struct branch_entry *branches);

/* The number of entries in @stack, or 0 if the last has fewer parts than the first or than any
 * version of perf prints. */
size_t script_line_whole_depth(struct substring stack);

static inline size_t slice_length(struct substring slice)
{
	return (size_t)(slice.end - slice.at);
}

/* Each of these steps over what it finds at the start of @slice, if it does. */
bool slice_take(struct substring *slice, const char *text);
bool slice_take_hex(struct substring *slice,
		    uint64_t *out); /* up to 16 digits, with or without 0x */
bool slice_take_decimal(struct substring *slice, uint64_t *out);
bool slice_take_id(struct substring *slice, uint32_t *out); /* a PID, or -1 */
void slice_skip_blanks(struct substring *slice);
