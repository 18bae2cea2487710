/* data_header.h - the parts of perf.data that describe the recording.
 *
 * A file has its events before the records and its "features" after them. In pipe mode both
 * arrive as records.
 */
#pragma once

#include "perf/record_layout.h"

/* Record types that perf adds to the kernel's. */
enum {
	RECORD_ATTR = 64,
	RECORD_TRACING_DATA = 66,
	RECORD_BUILD_ID = 67,
	RECORD_FINISHED_ROUND = 68,
	RECORD_AUXTRACE = 71,
	RECORD_EVENT_UPDATE = 78,
	RECORD_FEATURE = 80,
	RECORD_COMPRESSED = 81,
	RECORD_COMPRESSED2 = 83,
	RECORD_TYPE_LIMIT = 128, /* leaves room for types that are newer than this code */
};

struct data_header {
	struct aggregator *aggregator;
	struct record_layouts layouts;
	bool is_pipe_mode;
	uint64_t data_end; /* UINT64_MAX in pipe mode, and if perf did not finish the file */
	uint64_t features; /* the first 64 bits of the set */
};

/* Leaves the stream at the first record. */
int data_header_read(struct data_header *header, struct diag *diag);

/* Reads the features of a file. On a pipe, call it when the records have been consumed. */
int data_header_read_features(struct data_header *header, struct diag *diag);

/* Takes a record of one of the types that describe the recording; ignores any other. */
int data_header_take_record(struct data_header *header, const uint8_t *record, size_t bytes,
			    struct diag *diag);
