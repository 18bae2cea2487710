/* sharing.h - decides how much of each binary in a recording leaves the host.
 *
 * A host runs private programs, and every reader of the daemon can disassemble what was uploaded.
 * So when nobody attends a push, a file goes out only if it was asked for: its path matches a
 * pattern, or the daemon knows its id because a build has added its debug file. Any other binary
 * sends its counts and file name if it has SHARING_MIN_PERCENT of the samples, which shows an
 * operator what is worth adding, and otherwise nothing.
 *
 * A push by hand sends all counts and files, except for a file that no export could use, that the
 * daemon does not know, and that stays below the same share.
 *
 * A daemon that is away cannot be asked. The ids that it knew at earlier pushes are therefore noted
 * in the spool's folder, so that their counts are kept. Their files wait for its return.
 *
 * A build-id only claims to stand for some code. Where the daemon has other code under it, or two
 * files that ran do, the counts would go to the wrong instructions, so none are sent.
 */
#pragma once

#include "ctl/command.h"
#include "ctl/sender.h"
#include "perf/report.h"

enum {
	SHARING_MIN_PERCENT = 1
};

enum shared {
	SHARED_NOTHING,
	SHARED_NAME, /* and its id: its counts are refused, as those of other code */
	SHARED_COUNTS,
	SHARED_FILE,
};

/* Set the first four members and zero the rest. */
struct sharing {
	bool is_unattended;
	bool is_narrowed; /* to binaries that the user named, which are all that it holds */
	const struct text_list *patterns; /* of paths; one without a slash is of file names */
	const char *spool;		  /* or NULL */
	struct shared_binary *binaries;
	double samples;
	size_t refused;
};

/* Borrows the report. 0 or -ENOMEM. */
int sharing_add(struct sharing *sharing, const struct recording_report *report);

/* Asks the daemon about the binaries of all reports, unless @sender has given up on it. */
int sharing_decide(struct sharing *sharing, struct sender *sender, struct diag *diag);

/* These take a binary of one of the reports. */
enum shared sharing_of(const struct sharing *sharing, const struct recording_binary *binary);
/* Whether to offer its file. True for only one of the binaries that have the same id. */
bool sharing_offers(const struct sharing *sharing, const struct recording_binary *binary);

/* Keeps the counts of this binary back, and says @why on standard error. */
void sharing_refuse(struct sharing *sharing, const struct recording_binary *binary,
		    const struct diag *why);

/* Lists in @header the code of the binaries that share their counts. 0 or -ENOMEM. */
int sharing_list_code(const struct sharing *sharing, struct push_header *header);

/* Empties the groups of the binaries that share no counts. */
void sharing_withhold(const struct sharing *sharing, struct trace_set *traces);

/* Says on standard error what stays on the host. */
void sharing_print(const struct sharing *sharing);
void sharing_free(struct sharing *sharing);
