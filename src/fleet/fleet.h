/* fleet.h - all programs at a glance: what runs, what is ready, what is wrong, and what to do next.
 *
 * A fleet has programs, a program has builds, and a build has files: the linker's output, its
 * BOLTed variants, and the bare build-id that those share. The daemon fills in the facts, and
 * fleet_conclude() draws the conclusions. `lbrctl programs`, the front page and /metrics all show
 * this one model.
 *
 * "Recent" means the last day of the selection, or all of it if it has a start.
 *
 * Threads: any number may read a fleet once it is concluded.
 */
#pragma once

#include "base/json.h"
#include "base/quantity.h"
#include "binary/parts.h"
#include "fleet/verdict.h"

#define FLEET_RECENT_S DAY_S
/* A program that has been silent for longer is taken to be retired, and no longer stalled. */
#define FLEET_RETIRED_S WEEK_S
#define FLEET_LOSSY_PERCENT 10.0

enum {
	FLEET_BARS = 56,
	/* Fewer lost samples than this say nothing, whatever their share. */
	FLEET_LOSSY_SAMPLES = 100,
	FLEET_METRICS_PROGRAMS = 500,
};

/* What came in for a file, a build, a program or the fleet. */
struct activity {
	int64_t first_time, last_time; /* of its batches; the first may be before the selection */
	uint64_t count;
	unsigned kinds; /* a bit for each enum trace_kind; 0 if nothing came in */
	bool is_live;	/* some of it is recent */
	double cpu_s;	/* recent */
};

struct fleet_file {
	struct id id;
	struct id build; /* the id of BOLT's input, or its own */
	char *name;	 /* may be empty */
	unsigned parts;	 /* a mask of enum part */
	bool is_bare;	 /* only the build-id of the variants that follow it */
	uint64_t stamp;	 /* of its stored files */
	struct activity activity;
	float *bars; /* CPU seconds in each of FLEET_BARS steps; NULL if all are 0 */
};

struct fleet_build {
	struct id id;
	struct program *program;
	struct {
		struct fleet_file *items;
		size_t count;
	} files; /* borrowed from the fleet */
	struct activity activity;
	struct verdict verdict;
};

/* Samples that hosts took lately. */
struct losses {
	uint64_t kept, lost;
	VEC(struct loss_reason {
		char name[32];
		uint64_t samples;
	}) reasons; /* once concluded, the largest comes first */
};

/* Requests of one minute that were alike and ended alike. */
struct arrival {
	int64_t time;
	const struct verdict_words *outcome;
	struct id binary; /* may be empty */
	char labels[LABELS_TEXT_SIZE];
	char reason[256];
	uint64_t requests;
};

VEC_STRUCT(arrival_list, struct arrival);

/* What an operator should know of a program, the most pressing first. */
enum finding {
	FINDING_MISSING_FILE,
	FINDING_MISFIT,
	FINDING_STALLED,
	FINDING_REFUSED,
	FINDING_LOSSY,
	FINDING_ROLLOUT, /* the only one that is no fault */
	FINDING_COUNT
};

extern const struct verdict_words finding_words[FINDING_COUNT];

struct program {
	char *name;
	VEC(struct fleet_build *) builds; /* once concluded, the live ones first, then by age */
	struct losses losses;
	uint64_t refusals; /* recent requests that were answered with ERROR */
	int64_t refusal_time;
	char *refusal_reason; /* of the latest; or NULL */

	/* The conclusions. The first build is the one whose verdict counts. */
	struct activity activity;
	unsigned findings; /* a bit for each enum finding */
	size_t live_builds, live_variants, missing_files;
	const struct fleet_file *missing;  /* the first of those */
	const struct fleet_file *newcomer; /* what a roll-out brings */
};

struct fleet {
	int64_t now; /* the end of the selection */
	int64_t recent_since;
	int64_t bars_since, bar_s;
	bool may_download; /* an export would ask debuginfod for a missing file */

	VEC(struct fleet_file) files;	/* by build */
	VEC(struct fleet_build) builds; /* by id */
	VEC(struct program *) programs; /* once concluded, by recent CPU time */
	struct losses losses;		/* with those that hosts could ascribe to no program */
	struct arrival_list refusals;	/* the last few */
	VEC(char *) label_sets;		/* some of those in use, for a form to suggest */
	struct activity activity;
};

void activity_add(struct activity *sum, const struct activity *part);

/* A @reason of NULL adds samples that were kept. 0 or -ENOMEM. */
int losses_add_samples(struct losses *losses, const char *reason, uint64_t samples);

static inline double losses_percent(const struct losses *losses)
{
	return percent_of((double)losses->lost, (double)losses->lost + (double)losses->kept);
}

/* Orders the programs and their builds, and sums their activity. Call it once. */
void fleet_arrange(struct fleet *fleet);

/* Works out the findings of an arranged fleet, from the verdicts that it has. */
void fleet_conclude(struct fleet *fleet);

/* Accepts NULL. */
void fleet_free(struct fleet *fleet);

/* The build that @id is a file of; or NULL. */
struct fleet_build *fleet_find_build(const struct fleet *fleet, const struct id *id);

/* -ENOENT if there is none of that name. */
int fleet_find_program(const struct fleet *fleet, const char *name, const struct program **out,
		       struct diag *diag);

/* Whether traces of @file cannot be used until a file is uploaded. */
bool fleet_file_is_missing(const struct fleet_build *build, const struct fleet_file *file);

struct verdict program_verdict(const struct program *program);

static inline bool program_has(const struct program *program, enum finding finding)
{
	return program->findings >> finding & 1;
}

static inline bool program_has_fault(const struct program *program)
{
	return program->findings & ~(1U << FINDING_ROLLOUT);
}

/* Words: words.c. They name no command-line option, since pages show them too. */

struct sentence {
	char text[512];
};

struct sentence program_describe(const struct fleet *fleet, const struct program *program,
				 enum finding finding);

/* "Ready for BOLT", "Needs 2.5 times the data". */
struct sentence verdict_describe(const struct verdict *verdict);

/* "branches, samples". */
struct sentence activity_describe_kinds(const struct activity *activity);

/* "2 builds, 1 BOLTed variant". */
struct sentence program_describe_live(const struct program *program);

/* What hosts mean by the @reason of a loss; or the reason itself. */
const char *loss_describe(const char *reason);

/* parts_state(), or the state of a bare build-id, which has no file of its own. */
struct parts_state file_state(const struct id *id, unsigned parts, bool is_bare);

struct next_step {
	const char *name; /* in JSON */
	struct sentence words;
	struct sentence command; /* for a terminal; may be empty */
};

struct next_step program_next_step(const struct fleet *fleet, const struct program *program);

/* Output: output.c. The JSON is NULL when memory runs out. */

json_t *program_json(const struct fleet *fleet, const struct program *program);
json_t *arrivals_json(const struct fleet *fleet, const struct arrival_list *arrivals);

/* Prometheus's text, for FLEET_METRICS_PROGRAMS programs at most. The stalled and the lossy come
 * first, and those that only lack a file last. */
void fleet_write_metrics(const struct fleet *fleet, struct writer *out);
