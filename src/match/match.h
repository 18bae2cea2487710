/* match.h - carries a profile of one build onto another. See docs/matching.md.
 *
 * Threads: any number of calls at once, each of which uses all cores.
 */
#pragma once

#include "base/writer.h"
#include "profile/profile.h"

/* What two functions were paired by. */
enum stage {
	STAGE_NONE,
	STAGE_NAME,
	STAGE_BASE_NAME,
	STAGE_CODE,
	STAGE_CALL_GRAPH,
	STAGE_SIMILAR_NAME,
	STAGE_COUNT
};

enum {
	MATCH_MISSED_LISTED = 10
};

/* A function's weight is the sum of its records' counts, or its calls if that is more. PLT slots
 * are left out: unrelated programs share them. */
struct match_share {
	double weight;
	size_t functions;
};

struct match_report {
	struct match_share total;
	struct match_share stages[STAGE_COUNT];
	/* The paired functions again, by what became of them. */
	struct match_share unchanged, changed;
	struct match_share rewritten; /* so few blocks match that the pairing says little */
	double matched_block_weight;  /* of the changed and the rewritten */
	double trusted_weight;	      /* of the same: that of branches whose odds were carried */
	bool has_branches;
	size_t new_functions; /* had no profile, and got one from their callers */
	size_t dropped_accesses;
	struct match_missed {
		const char *name; /* the old binary's; NULL after the last */
		double weight;
	} missed[MATCH_MISSED_LISTED]; /* the hottest of STAGE_NONE */
};

/*
 * @profile was made on @old or, if it is translated, on what BOLT made of @old. The binaries are
 * of one architecture. Fills in the zeroed @out, which borrows from @new alone, is not translated
 * and holds only edges that exist there. 0 or -ENOMEM.
 */
int match_carry(const struct profile *profile, const struct binary *old, const struct binary *new,
		struct profile *out, struct match_report *report);

/* The share of the weight whose functions were found again. */
double match_percent(const struct match_report *report);

/* Whole lines, for people. */
void match_describe(const struct match_report *report, struct writer *out);
