/* outcomes.h - counts which way the branches after each sample were about to go.
 *
 * A timer's sample may hold the registers of the thread, from which binary/lookahead.h works out
 * its next few branches. Registers may hold secrets, and would make memory grow with the recording,
 * so they are used at once and only the outcomes are kept.
 *
 * That takes the code of each file while the recording is still being read, and so before all is
 * known that identifies it. A file is therefore opened at its first such sample, on the evidence so
 * far. Its outcomes are kept only if, at the end, the samples are credited to the same code.
 *
 * Threads: one caller.
 */
#pragma once

#include "perf/count_table.h"
#include "perf/identify.h"
#include "perf/layout.h"

enum {
	/* Each takes two of the process's mappings. Further files give no outcomes. */
	OUTCOMES_MAX_FILES = 1 << 13,
};

struct aggregator;
struct sample;

/* A zeroed one is empty. */
struct outcome_counter {
	struct count_table table; /* (location of the object with the event as offset, from, to) */
	VEC(struct running_code *) code; /* by the number of an original object; NULL until asked */
	size_t file_count;
	uint64_t round; /* raise it after any wait for input, in which files may have changed */
};

/* Takes a sample that has registers and struck at @location. */
int outcomes_count(struct aggregator *aggregator, const struct sample *sample, uint64_t location,
		   struct diag *diag);

/* Whether the outcomes of @object were worked out from the binary @id, laid out as @layout. */
bool outcomes_are_of(struct outcome_counter *counter, const struct object *object,
		     const struct id *id, const struct layout *layout);

void outcome_counter_free(struct outcome_counter *counter);
