/* segment.h - a sorted list of traces as the compact blob that is stored.
 *
 * The store keeps traces in segments, and sums them by merging, so none is ever changed in place.
 * A segment has a format version and a checksum, and takes about six bytes a trace. It may come
 * from a damaged disk or from any sender, so reading trusts nothing in it.
 */
#pragma once

#include "base/writer.h"
#include "trace/trace.h"

/* Borrowed bytes. */
struct segment {
	const void *data;
	size_t length;
};

/* Appends the segment of @count traces with rising keys to a memory writer. 0 or -ENOMEM. */
int segment_encode(const struct trace *traces, size_t count, struct writer *out);

/* Checks checksum and version, and gives the number of traces. -EBADMSG if it is damaged, and
 * -EPROTONOSUPPORT if a later lbrd wrote it. */
int segment_check(const struct segment *segment, uint64_t *count, struct diag *diag);

/* Appends the traces of one segment to @list. Fails as segment_check() does, or with -ENOMEM;
 * failure adds nothing. */
int segment_decode(const struct segment *segment, struct trace_list *list, struct diag *diag);

/* Adds @count segments to the normal list @sum, which may be empty. Fails as segment_check() does,
 * or with -ENOMEM; failure changes nothing. */
int segment_merge(const struct segment *segments, size_t count, struct trace_list *sum,
		  struct diag *diag);
