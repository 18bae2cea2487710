/* taken.h - how many branches a program takes for the same work, which is what BOLT reduces.
 *
 * Two profiles seldom cover the same amount of work, so the count needs a unit that no layout
 * changes. Bytes will not do, since BOLT drops padding and shortens instructions. The unit here is
 * the instruction, not counting nops and direct jumps, which exist only because of the layout. Each
 * recorded run ends in one taken branch, and is decoded to count its instructions.
 */
#pragma once

#include "binary/binary.h"
#include "trace/trace.h"

struct taken_rate {
	double per_thousand; /* instructions; 0 if no run was recorded */
	double variance;     /* from sampling, relative to the rate */
};

/* @traces are recorded branches. Runs that do not fit the code are passed over. 0 or -ENOMEM. */
int taken_measure(const struct binary *binary, const struct trace_list *traces,
		  struct taken_rate *out);
