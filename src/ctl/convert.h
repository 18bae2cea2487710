/* convert.h - the work of lbrctl convert, which the stand-in for perf2bolt shares. */
#pragma once

#include "ctl/command.h"
#include "trace/set.h"

/* Where a caller differs from lbrctl convert, which has these zeroed. */
struct convert_rules {
	/* May change the traces before they are exported; or NULL. */
	int (*choose)(struct trace_set *traces, struct diag *diag);
	bool allows_empty; /* a profile without records is an empty file, and no failure */
};

/* @invocation was parsed for command_convert. */
int convert_files(const struct invocation *invocation, const struct convert_rules *rules,
		  struct diag *diag);
