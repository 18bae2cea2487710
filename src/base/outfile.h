/* outfile.h - an output file that appears whole or not at all.
 *
 * A regular file is written without a name and takes its place on outfile_commit(), so nothing
 * is left behind however the process ends. Symbolic links are followed and stay. Devices, FIFOs
 * and names for open descriptors, such as /dev/stdout, are written in place.
 *
 * On a file system without unnamed files a hidden name stands in, which the usual fatal signals
 * remove. That takes their handlers, so there may be one outfile at a time.
 */
#pragma once

#include "base/diag.h"

struct outfile {
	int fd;			 /* write here */
	const char *name;	 /* for messages */
	off_t written, reserved; /* by outfile_write() */
	char target[PATH_MAX];	 /* the file to replace; empty when writing in place */
	char hidden[PATH_MAX];	 /* the new file's name until then; empty while it has none */
};

/* NULL and "-" are standard output. Borrows @path. Call outfile_close() whatever the result. */
int outfile_open(struct outfile *file, const char *path, struct diag *diag);

enum {
	/* Writes of just this size fill whole large pages of the file cache, and cost least. */
	OUTFILE_BLOCK_BYTES = 256 << 10
};

/* Appends to the file, for less than writing to `fd` costs. Use one way or the other. */
int outfile_write(struct outfile *file, const void *data, size_t length, struct diag *diag);

/* Puts the file in place. It does not sync: a caller who needs that calls fsync() first. */
int outfile_commit(struct outfile *file, struct diag *diag);

/* Discards the file unless it was committed. */
void outfile_close(struct outfile *file);
