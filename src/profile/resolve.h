/* resolve.h - turns traces into a profile of one binary, by perf2bolt's rules. */
#pragma once

#include "profile/fit.h"

/* What became of one trace. */
enum trace_verdict {
	VERDICT_RETURN = 1,	/* its branch is a return */
	VERDICT_IMPOSSIBLE = 2, /* its branch is impossible, and the whole trace is left out */
	VERDICT_BAD_RUN = 4,	/* its run is reversed, overlong or impossible, and is left out */
};

struct resolve_request {
	const struct binary *binary;
	enum trace_kind kind;		 /* TRACE_BRANCHES or TRACE_SAMPLES */
	const struct trace_list *traces; /* normal */
	const struct trace_list *memory; /* normal, of TRACE_MEMORY; or NULL */
	bool impute;			 /* give a run to the branches that have none */
	bool skip_bat;	   /* profile a BOLTed binary's own code, as if it had no BAT */
	bool mends_bat;	   /* see location_mend_target(); perf2bolt does not */
	uint8_t *verdicts; /* if set, receives a mask of enum trace_verdict for each of `traces` */
};

/* Fills in the zeroed @profile and @fit, on all cores. 0 or -ENOMEM. */
int resolve(const struct resolve_request *request, struct profile *profile, struct fit *fit);
