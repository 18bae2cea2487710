/* infile.h - an input file or standard input, decompressed if its content is gzip or zstd.
 *
 * A thread decompresses into a pipe. So every reader takes a compressed file as it takes any other
 * pipe, in flat memory, and parses while the next bytes are being decompressed.
 */
#pragma once

#include "fdata/sum.h"
#include "perf/byte_stream.h"

struct infile {
	const char *name;	   /* for messages */
	struct byte_stream stream; /* the content; its window holds enough to tell the format */
	bool may_be_cut;	   /* set this if compressed data may end early */
	int fd;			   /* to close; or -1 */
	struct decompressor *decompressor;
};

/* What messages call @path. */
static inline const char *infile_name(const char *path)
{
	return strcmp(path, "-") == 0 ? "standard input" : path;
}

/* "-" is standard input. Borrows @path. Call infile_close() whatever the result. Refuses by name
 * the files that are given by mistake, which would fail as bad text. */
int infile_open(struct infile *file, const char *path, struct diag *diag);

/* The whole content, for a reader that takes it from the descriptor instead of the stream. */
struct fdata_source infile_unread(const struct infile *file);

/* Takes the @result of opening and reading, and returns the final one. Damaged compression explains
 * a reader's failure, and so replaces it. A failure is described with the file's name. */
int infile_close(struct infile *file, int result, struct diag *diag);
