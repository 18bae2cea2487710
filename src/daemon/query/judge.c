#include "daemon/query/judge.h"

#include "base/clock.h"
#include "base/hash.h"
#include "daemon/query/query.h"
#include "views/view.h"

enum {
	CHEAP_US = 200000,
	/* After a failure that was not the profile's. */
	RETRY_S = 60,
	MAX_BUILDS_OF_PROGRAM = 8,
};

#define NOTABLE_CHANGE 0.25

struct ruling {
	UT_hash_handle hh;
	struct id id;
	struct verdict verdict;
	uint64_t stamp, count; /* of the build that was judged */
	int64_t time_us, cost_us;
};

static uint64_t stamp_of(const struct fleet_build *build)
{
	uint64_t stamp = 0;

	vec_foreach (file, &build->files)
		stamp = hash_number(stamp, file->stamp);
	return stamp;
}

static struct ruling *find_ruling(const struct judge *judge, const struct fleet_build *build)
{
	struct ruling *ruling;

	HASH_FIND_STR(judge->rulings, build->id.text, ruling);
	return ruling;
}

static bool is_void(const struct ruling *ruling, const struct fleet_build *build)
{
	return !ruling || ruling->stamp != stamp_of(build);
}

static bool is_outdated(const struct ruling *ruling, const struct fleet_build *build, bool is_eager)
{
	double change = fabs((double)build->activity.count - (double)ruling->count);
	int64_t age_s = (clock_us() - ruling->time_us) / 1000000;

	if (ruling->verdict.kind == PROFILE_UNCHECKED)
		return age_s >= RETRY_S || is_eager;
	/* The file may have appeared in a folder of symbols. */
	if (change == 0 && !ruling->verdict.lacks_file)
		return false;
	return age_s >= HOUR_S || change >= NOTABLE_CHANGE * (double)ruling->count ||
	       (is_eager && ruling->cost_us < CHEAP_US);
}

/* It goes past the export cache, whose few entries are for what people ask for. */
static int export_once(const struct judge *judge, const struct fleet_build *build,
		       struct verdict *out)
{
	struct query query = { .requester = judge->requester, .options = options_default() };
	struct export_job *job = NULL;
	struct diag diag;
	int ret;

	query.options.binary = build->id.text;
	query.options.selection = *judge->selection;
	query.options.export.format = &view_of_functions;
	ret = query_gather(&query, &diag);
	if (ret == 0)
		ret = export_prepare(&query.request, &job, &diag);
	*out = ret == 0 ? verdict_of_job(job) : verdict_of_failure(ret);
	export_free(job);
	query_close(&query);
	return ret;
}

/* 0 or -ENOMEM. */
static int rule(struct judge *judge, const struct fleet_build *build)
{
	struct ruling *ruling = find_ruling(judge, build);
	int64_t start_us = clock_us();
	int ret;

	if (!ruling) {
		ruling = calloc(1, sizeof(*ruling));
		if (!ruling)
			return -ENOMEM;
		ruling->id = build->id;
		HASH_ADD_STR(judge->rulings, id.text, ruling);
		if (!hash_holds(ruling)) {
			free(ruling);
			return -ENOMEM;
		}
	}
	ret = export_once(judge, build, &ruling->verdict);
	ruling->stamp = stamp_of(build);
	ruling->count = build->activity.count;
	ruling->time_us = clock_us();
	ruling->cost_us = ruling->time_us - start_us;
	return ret == -ENOMEM ? ret : 0;
}

struct case_to_judge {
	const struct fleet_build *build;
	int64_t rank; /* negative without a verdict; otherwise when that was given */
};

VEC_STRUCT(docket, struct case_to_judge);

DEFINE_RISING_ORDER(compare_ranks, struct case_to_judge, rank)

static int list_due(const struct judge *judge, const struct program *program, bool is_eager,
		    struct docket *docket)
{
	for (size_t i = 0; i < MIN(program->builds.count, MAX_BUILDS_OF_PROGRAM); i++) {
		const struct fleet_build *build = program->builds.items[i];
		const struct ruling *ruling = find_ruling(judge, build);
		struct case_to_judge due = { build, INT64_MIN + (int64_t)docket->count };

		if (!build->activity.kinds || (i > 0 && !build->activity.is_live))
			break;
		if (!is_void(ruling, build) && !is_outdated(ruling, build, is_eager))
			continue;
		if (!is_void(ruling, build))
			due.rank = ruling->time_us;
		if (vec_push(docket, due) < 0)
			return -ENOMEM;
	}
	return 0;
}

int judge_some(struct judge *judge, const struct fleet *fleet, int64_t deadline_us, bool is_eager,
	       bool *has_backlog)
{
	const struct requester *requester = &judge->requester;
	struct docket docket = { 0 };
	size_t done = 0;
	int ret = 0;

	for (size_t i = 0; ret == 0 && i < fleet->programs.count; i++)
		ret = list_due(judge, fleet->programs.items[i], is_eager, &docket);
	vec_sort(&docket, compare_ranks);
	while (ret == 0 && done < docket.count && clock_us() < deadline_us &&
	       !requester->has_left(requester->context))
		ret = rule(judge, docket.items[done++].build);
	*has_backlog = done < docket.count && docket.items[done].rank < 0;
	vec_free(&docket);
	return ret < 0 ? ret : (int)done;
}

void judge_apply(struct judge *judge, struct fleet *fleet)
{
	struct ruling *ruling, *next;

	HASH_ITER (hh, judge->rulings, ruling, next) {
		struct fleet_build *build = fleet_find_build(fleet, &ruling->id);
		bool is_own = build && id_equal(&build->id, &ruling->id) && build->activity.kinds;

		if (is_own && !is_void(ruling, build)) {
			build->verdict = ruling->verdict;
			continue;
		}
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the first entry has none before it */
		HASH_DEL(judge->rulings, ruling);
		free(ruling);
	}
}

void judge_free(struct judge *judge)
{
	hash_free(judge->rulings, free);
}
