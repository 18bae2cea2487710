/* perf_header.h - reads what perf.data says of itself: its events, its host and its build-ids.
 *
 * A file describes its events before the records, and has its "features", such as the table of
 * build-ids, after them. In pipe mode both arrive as records.
 */
#pragma once

#include "perf/record_layout.h"

enum {
	HEADER_BYTES = sizeof(struct perf_event_header), /* of each record */
	BUILD_ID_MAX_BYTES = 20,
};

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

/* The caller sets the aggregator, zeroes the rest, and frees the layouts at the end. */
struct perf_header {
	struct aggregator *aggregator;
	struct record_layouts layouts;
	bool is_pipe_mode;
	bool is_live;	   /* perf may still be recording */
	uint64_t data_end; /* UINT64_MAX in pipe mode, and if perf did not finish the file */
	uint64_t features; /* the first 64 bits of the set */
};

/* Leaves the aggregator's stream at the first record. */
int perf_header_read(struct perf_header *header, struct diag *diag);

/* On a pipe, call this when the records have been consumed. */
int perf_header_read_features(struct perf_header *header, struct diag *diag);

/* Takes a record of one of the types that describe the recording, and ignores any other. */
int perf_header_take_record(struct perf_header *header, const uint8_t *record, size_t bytes,
			    struct diag *diag);
