/* payloads.h - reads the files of a push into payloads, each of which goes out under one token.
 *
 * A recording's token is made from its contents, so it counts once however often and in whatever
 * company it is pushed. Text tells nothing of when it was recorded, and two equal files may well be
 * two runs, so all text is summed and gets a random token. With --id, everything is summed and gets
 * that. The cgroups that have labels of their own get further payloads under the same token.
 */
#pragma once

#include "ctl/input.h"
#include "ctl/sender.h"

/* The options of lbrctl push that bear on reading. */
struct payload_settings {
	struct text_list binaries, cgroup_rules;
	const char *program, *token;
	struct id id;
	struct labels labels;
	bool is_unattended;
};

/* Traces that go out under one token and label set. */
struct payload {
	char token[PROTOCOL_TOKEN_SIZE];
	struct trace_set traces;
	const struct labels *labels;	 /* of a cgroup; NULL for those of the push */
	size_t first_result, end_result; /* the inputs that they come from */
};

/* Set the first two members and zero the rest. */
struct payloads {
	const struct payload_settings *settings;
	const struct input_options *options;
	/* The binaries that were named, with their images; none if the files must name theirs. One
	 * that was named by its id has neither a path nor an image. */
	struct recording_targets targets;
	struct payload sum; /* its token is empty unless there is an --id */
	VEC(struct payload) recordings;
	struct fdata_sums fdata;
	uint64_t foreign;
	VEC(struct input_result) results; /* of each file; they name the binaries that ran */
	struct binary_names names;
	struct cgroup_labels cgroups;
	struct diag nothing_kept; /* why, if a recording has only losses to report */
};

/* Reads the invocation's operands. Call payloads_free() whatever the result. */
int payloads_read(struct payloads *payloads, const struct invocation *invocation,
		  struct diag *diag);
void payloads_free(struct payloads *payloads);
