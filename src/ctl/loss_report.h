/* loss_report.h - tells the daemon what a recording lost, and why.
 *
 * The summary of a push stays in the log of one host among thousands. So the same counts go to the
 * daemon, which sums them by program and label set. All are in samples: branches count as the part
 * of a sample that they are on average.
 *
 * What was kept of a binary goes with the first batch of its traces. Each binary and label set that
 * lost something gets a batch of its own, without records. The losses of binaries whose names stay
 * on the host, and those of no binary, are reported for the host at large.
 */
#pragma once

#include "ctl/input.h"
#include "ctl/sharing.h"

/* The inputs whose traces go out under one token. */
struct input_range {
	const struct input_result *all;
	size_t first, end;
};

/* Sets header->kept for the traces under @labels, which is as in struct recording_binary. 0 or
 * -ENOMEM. */
int loss_report_list_kept(struct input_range inputs, const struct labels *labels,
			  struct push_header *header);

int loss_report_send(struct input_range inputs, const struct sharing *sharing,
		     const struct push_header *header, struct sender *sender, struct diag *diag);
