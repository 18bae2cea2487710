/* parser.h - the grammar of pre-aggregated records, as lbrd-protocol(7) gives it.
 *
 * A parser takes text in pieces of whole lines and appends their traces to its set, unsorted.
 * Threads: one at a time.
 */
#pragma once

#include "trace/segment.h"
#include "trace/set.h"
#include "trace/words.h"

enum {
	PARSER_MAX_LINE_BYTES = 16384,
	/* Of distinct location prefixes, and of groups. */
	PARSER_MAX_NAMES = 4096,
	/* A result of parser_feed(). */
	PARSER_AT_WORD = 1,
};

/* A binary as the text names it. */
struct parser_name {
	struct id id; /* empty if the prefix is no id */
	/* Where its traces of each kind go, once that is known. */
	struct trace_list *lists[TRACE_OUTCOMES + 1];
	uint64_t event_serial; /* that of the event whose samples `lists` takes */
};

/* Zeroed, it is ready, and puts records that name no binary in groups with an empty id. */
struct parser {
	/* Set `own.id` to keep only what concerns that binary, or `needs_names` to refuse
	 * records that name none. */
	struct parser_name own;
	bool needs_names;

	struct trace_set set;
	uint64_t lines;
	uint64_t records; /* that went into the set */
	uint64_t foreign; /* that lie wholly in other binaries */

	struct parser_events {
		char current[TRACE_EVENT_SIZE];
		uint64_t serial; /* how often it has changed */
	} events;
	struct parser_prefix *prefixes, *latest_prefix;
};

/*
 * Parses lines from *text to @end, which follows a line feed, and steps over them. Returns
 *
 *   0                 at @end
 *   PARSER_AT_WORD    before a line that starts with more than a letter, and so is no record
 *   -EINVAL, -ERANGE  after a bad line, which adds nothing, and whose number is `lines`
 *   -ENOMEM           likewise
 *
 * and may be called again after any of them.
 */
int parser_feed(struct parser *parser, const char **text, const char *end, struct diag *diag);

/* Takes the traces of a segment as records of its own binary, and counts one line. Fails as
 * segment_decode() does, or with -EINVAL for a trace that no record of that @kind could spell. A
 * failure adds nothing. */
int parser_feed_segment(struct parser *parser, enum trace_kind kind, const struct segment *segment,
			struct diag *diag);

/* Makes room for this many branch records of its own binary, if there is the memory. */
void parser_expect(struct parser *parser, size_t records);

/* Says why a line cannot start with @word. */
int parser_refuse_word(struct word word, struct diag *diag);

/* Says that a line is over PARSER_MAX_LINE_BYTES. */
int parser_refuse_long(struct diag *diag);

/* Ends a text. If it named one event only, earlier samples become that event's. -ENOMEM. */
int parser_finish(struct parser *parser);

/* The memory that it holds. */
size_t parser_bytes(const struct parser *parser);

/* Frees the set and all else that it holds. The text can go on: the event stays in force. */
void parser_clear(struct parser *parser);
