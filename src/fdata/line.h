/* line.h - the grammar of fdata, BOLT's text profile.
 *
 *	no_lbr cycles:u			the records are plain samples, of these events
 *	boltedcollection		the offsets came through BAT
 *	1 main 1a 1 foo/1 0 2 40	a branch: two locations, mispredicts and a count
 *	1 main 1a 40			a plain sample: a location and a count
 *	4 main 1a 4 table 8 40		a memory sample: an instruction, its data and a count
 *
 * A location is a kind, a name and a hexadecimal offset. Kinds 0 and 3 lie outside every symbol.
 * In a name, a backslash protects the next byte. Blank lines, comments, tabs, CRLF, a byte-order
 * mark and 0x are accepted, although llvm-bolt takes none of them.
 */
#pragma once

#include "base/writer.h"
#include "trace/set.h"
#include "trace/words.h"

enum {
	/* Two mangled names of C++ templates can pass 100 KiB. */
	FDATA_MAX_LINE_BYTES = 1 << 20
};

struct fdata_header {
	bool has_samples;	       /* no_lbr */
	bool is_translated;	       /* boltedcollection */
	char events[TRACE_EVENT_SIZE]; /* what follows no_lbr, with one space between names */
};

struct fdata_location {
	struct word name; /* with its backslashes */
	uint64_t offset;
	char kind; /* the digit */
};

enum fdata_shape {
	FDATA_NO_RECORD, /* a blank line, a comment or a header */
	FDATA_BRANCH,
	FDATA_SAMPLE,
	FDATA_MEMORY,
};

struct fdata_record {
	enum fdata_shape shape;
	struct fdata_location from, to; /* a plain sample has no `to` */
	uint64_t mispreds, count;
};

static inline bool fdata_is_symbol(const struct fdata_location *location)
{
	return location->kind != '0' && location->kind != '3';
}

/* The shape of a record that starts with the digit @kind. */
static inline enum fdata_shape fdata_shape_of(const struct fdata_header *header, char kind)
{
	if (kind >= '3')
		return FDATA_MEMORY;
	return header->has_samples ? FDATA_SAMPLE : FDATA_BRANCH;
}

/* Whether a file that starts with these bytes is meant as fdata. Fills in *header either way. */
bool fdata_probe(const void *data, size_t length, struct fdata_header *header);

/*
 * Parses a line of a file that has @header. A line feed must follow @line in memory. Files get
 * concatenated, so any line may repeat the header. -EINVAL or -ERANGE.
 */
int fdata_parse_line(struct word line, const struct fdata_header *header, struct fdata_record *out,
		     struct diag *diag);

/* Writes the record's locations in the one spelling that perf2bolt uses, with a space after each.
 * This is its key: records are summed if their keys are equal. */
void fdata_write_key(const struct fdata_record *record, struct writer *out);

/* Fills in the shape and the locations of @out from what fdata_write_key() wrote. A line feed must
 * follow @key in memory. */
void fdata_parse_key(struct word key, const struct fdata_header *header, struct fdata_record *out);

void fdata_write_header(const struct fdata_header *header, struct writer *out);
