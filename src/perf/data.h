/* data.h - reads perf.data: a file or pipe mode, plain or compressed.
 *
 * The formats are those of <linux/perf_event.h> and of perf.data-file-format.txt in Linux's
 * tools/perf/Documentation.
 */
#pragma once

#include "perf/replay.h"

bool data_probe(const uint8_t *data, size_t length);

/* Feeds the whole of the replay's source to it, and has it counted. */
int data_read(struct replay *replay, struct diag *diag);
