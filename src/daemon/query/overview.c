#include "daemon/query/overview.h"

#include <sys/resource.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "daemon/query/census.h"
#include "daemon/query/judge.h"

enum {
	NICENESS = 15,
	MIN_REST_US = 5000000,
	MAX_REST_US = 300000000,
	/* Once every build has a verdict, a round rests this many times as long as it worked. */
	REST_FACTOR = 20,
	/* A daemon that has just started has senders to catch up with. Until then it judges
	 * nothing, unless somebody asks. */
	QUIET_START_US = 60000000,
	MIN_JUDGING_US = 1000000,
	/* A request waits no longer than this, and only for a fleet within the next two. */
	PATIENCE_US = 2000000,
	SMALL_PROGRAMS = 100,
	QUICK_CENSUS_US = 250000,
};

struct edition {
	struct fleet *fleet;
	_Atomic unsigned holders;
};

struct overview {
	struct daemon *daemon;
	struct thread thread;
	struct judge judge;
	_Atomic bool is_stopping;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct edition *latest; /* or NULL */
	int64_t census_us;	/* what it took to list */
	uint64_t asked, served; /* requests that wait for a round, and those that have had it */
	bool is_wanted;		/* somebody has asked since the start */
	int error;		/* of the last census, which `diag` describes */
	struct diag diag;
};

static const struct selection everything;

static struct overview_hold hold_of(struct edition *edition)
{
	if (!edition)
		return (struct overview_hold){ 0 };
	edition->holders++;
	return (struct overview_hold){ edition->fleet, edition };
}

void overview_release(struct overview_hold *hold)
{
	if (hold->edition && --hold->edition->holders == 0) {
		fleet_free(hold->edition->fleet);
		free(hold->edition);
	}
	*hold = (struct overview_hold){ 0 };
}

/* Lists the fleet, judges until @judging_us have passed, and concludes. */
static int make_edition(struct judge *judge, int64_t judging_us, struct overview_hold *out,
			struct diag *diag)
{
	struct daemon *daemon = judge->requester.daemon;
	struct edition *edition = calloc(1, sizeof(*edition));
	bool has_backlog;
	int ret;

	if (!edition)
		return diag_nomem(diag);
	ret = census_take(daemon->store, judge->selection, &edition->fleet, diag);
	if (ret == 0 && judging_us &&
	    judge_some(judge, edition->fleet, clock_us() + judging_us, false, &has_backlog) < 0)
		ret = diag_nomem(diag);
	if (ret < 0) {
		fleet_free(edition->fleet);
		free(edition);
		return ret;
	}
	edition->fleet->may_download = *daemon->initial.symbols.debuginfod;
	judge_apply(judge, edition->fleet);
	fleet_conclude(edition->fleet);
	*out = hold_of(edition);
	return 0;
}

/* The thread */

static int publish(struct overview *overview)
{
	struct overview_hold made = { 0 }, old = { 0 };
	int64_t start_us = clock_us();
	struct diag diag = { "" };
	int ret = make_edition(&overview->judge, 0, &made, &diag);

	pthread_mutex_lock(&overview->lock);
	overview->error = ret;
	overview->diag = diag;
	if (ret == 0) {
		old.edition = overview->latest;
		overview->latest = made.edition;
		overview->census_us = clock_us() - start_us;
	}
	pthread_cond_broadcast(&overview->changed);
	pthread_mutex_unlock(&overview->lock);
	overview_release(&old);
	if (ret < 0)
		log_debug("cannot list the programs: %s", diag.text);
	return ret;
}

/* Returns how long to rest. Only this thread changes `latest`, so it reads that without the lock.
 */
static int64_t take_round(struct overview *overview, bool judges, bool is_awaited)
{
	int64_t start_us = clock_us(), judging_us;
	bool has_backlog = false;

	if (publish(overview) < 0)
		return MIN_REST_US;
	judging_us = MAX(MIN_JUDGING_US, 4 * overview->census_us);
	if (judges && judge_some(&overview->judge, overview->latest->fleet, clock_us() + judging_us,
				 is_awaited, &has_backlog))
		publish(overview);
	if (has_backlog)
		return MIN(clock_us() - start_us, MIN_REST_US);
	return MIN(MAX(REST_FACTOR * (clock_us() - start_us), MIN_REST_US), MAX_REST_US);
}

/* The lock is held. False if @deadline_us has passed. */
static bool await_change(struct overview *overview, int64_t deadline_us)
{
	struct timespec until = clock_timespec(deadline_us);

	return pthread_cond_timedwait(&overview->changed, &overview->lock, &until) == 0;
}

static void *run(void *context)
{
	struct overview *overview = context;
	int64_t start_us = clock_us(), next_us = start_us + MIN_REST_US;

	/* On Linux this is the thread's own priority, and the threads that it starts inherit it. */
	setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + NICENESS);
	pthread_mutex_lock(&overview->lock);
	while (!overview->is_stopping) {
		uint64_t asked = overview->asked;
		bool is_awaited = asked > overview->served;
		bool judges = overview->is_wanted || clock_us() - start_us > QUIET_START_US;

		if (!is_awaited && clock_us() < next_us) {
			await_change(overview, next_us);
			continue;
		}
		pthread_mutex_unlock(&overview->lock);
		next_us = take_round(overview, judges, is_awaited);
		next_us += clock_us();
		pthread_mutex_lock(&overview->lock);
		overview->served = asked;
		pthread_cond_broadcast(&overview->changed);
	}
	pthread_mutex_unlock(&overview->lock);
	return NULL;
}

static bool is_stopping(void *context)
{
	return ((struct overview *)context)->is_stopping;
}

int overview_start(struct daemon *daemon, struct diag *diag)
{
	struct overview *overview = calloc(1, sizeof(*overview));

	if (!overview)
		return diag_nomem(diag);
	overview->daemon = daemon;
	overview->judge = (struct judge){ .requester = { .daemon = daemon,
							 .has_left = is_stopping,
							 .context = overview,
							 .asks_no_server = true },
					  .selection = &everything };
	pthread_mutex_init(&overview->lock, NULL);
	thread_cond_init(&overview->changed);
	daemon->overview = overview;
	return thread_start(&overview->thread, "overview", run, overview, diag);
}

void overview_stop(struct daemon *daemon)
{
	struct overview *overview = daemon->overview;

	if (!overview)
		return;
	pthread_mutex_lock(&overview->lock);
	overview->is_stopping = true;
	pthread_cond_broadcast(&overview->changed);
	pthread_mutex_unlock(&overview->lock);
	thread_join(&overview->thread);
	overview_release(&(struct overview_hold){ .edition = overview->latest });
	judge_free(&overview->judge);
	pthread_cond_destroy(&overview->changed);
	pthread_mutex_destroy(&overview->lock);
	free(overview);
	daemon->overview = NULL;
}

/* Requests */

/* The lock is held. */
static bool is_worth_a_wait(const struct overview *overview)
{
	return !overview->latest || (overview->latest->fleet->programs.count <= SMALL_PROGRAMS &&
				     overview->census_us <= QUICK_CENSUS_US);
}

static int acquire_everything(struct overview *overview, struct overview_hold *out,
			      struct diag *diag)
{
	int64_t deadline_us = clock_us() + PATIENCE_US;
	uint64_t ticket;
	int ret;

	pthread_mutex_lock(&overview->lock);
	overview->is_wanted = true;
	ticket = is_worth_a_wait(overview) ? ++overview->asked : 0;
	pthread_cond_broadcast(&overview->changed);
	while (overview->served < ticket && is_worth_a_wait(overview)) {
		/* The first census has to be waited for, however long it takes. */
		if (!overview->latest)
			pthread_cond_wait(&overview->changed, &overview->lock);
		else if (!await_change(overview, deadline_us))
			break;
	}
	ret = overview->error;
	if (ret < 0)
		*diag = overview->diag;
	else
		*out = hold_of(overview->latest);
	pthread_mutex_unlock(&overview->lock);
	return ret;
}

int overview_acquire(const struct requester *requester, const struct selection *selection,
		     struct overview_hold *out, struct diag *diag)
{
	struct judge judge = { .requester = *requester, .selection = selection };
	int ret;

	if (selection_is_everything(selection))
		return acquire_everything(requester->daemon->overview, out, diag);
	judge.requester.asks_no_server = true;
	ret = make_edition(&judge, PATIENCE_US, out, diag);
	judge_free(&judge);
	return ret;
}

struct overview_hold overview_latest(struct daemon *daemon)
{
	struct overview *overview = daemon->overview;
	struct overview_hold hold;

	pthread_mutex_lock(&overview->lock);
	hold = hold_of(overview->latest);
	pthread_mutex_unlock(&overview->lock);
	return hold;
}

int arrivals_read(struct arrivals *arrivals, struct daemon *daemon,
		  const struct selection *selection, size_t limit, struct diag *diag)
{
	int ret = acquire_everything(daemon->overview, &arrivals->hold, diag);

	if (ret < 0)
		return ret;
	ret = census_list_arrivals(daemon->store, selection, true, limit, &arrivals->refused, diag);
	if (ret < 0)
		return ret;
	return census_list_arrivals(daemon->store, selection, false, limit, &arrivals->accepted,
				    diag);
}

void arrivals_free(struct arrivals *arrivals)
{
	overview_release(&arrivals->hold);
	vec_free(&arrivals->refused);
	vec_free(&arrivals->accepted);
}
