/* perf_data.h - reads perf.data: a file or pipe mode, plain or compressed.
 *
 * This takes the records apart; perf_header.h reads what describes them.
 *
 * The formats are those of <linux/perf_event.h> and of perf.data-file-format.txt in Linux's
 * tools/perf/Documentation.
 */
#pragma once

#include "perf/aggregator.h"

bool perf_data_probe(const uint8_t *data, size_t length);

/* Feeds the whole of the aggregator's stream to it, and has it counted. */
int perf_data_read(struct aggregator *aggregator, struct diag *diag);
