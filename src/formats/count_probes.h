/* count_probes.h - counts by address to counts by pseudo-probe, without calling contexts.
 *
 * A probe's count is the sum over its copies, so no duplication factor is needed. The entry probe
 * gives a function's head count, and a branch from a call's probe to a function is a call.
 */
#pragma once

#include "binary/probes.h"
#include "formats/address_counts.h"
#include "formats/line_profile.h"

/* Fills in the zeroed @probes and @root, and settles the second, which borrows names from the first
 * and from the binary. Free both whatever the result. Adds the work that ran to @unplaced. */
int count_probes(const struct address_counts *counts, struct probes *probes, struct line_body *root,
		 struct unplaced *unplaced, struct diag *diag);
