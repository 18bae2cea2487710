#include "daemon/maintenance.h"

#include <semaphore.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "daemon/metrics.h"

enum {
	ROUND_PAUSE_US = 1000000,
	/* A step that waited long for the database has not earned as long a rest. */
	MAX_REST_US = 5000000,
};

struct maintenance {
	struct daemon *daemon;
	struct thread thread;
	sem_t stop;
};

/* Returns how long to rest. */
static int64_t take_step(struct maintenance *maintenance)
{
	int64_t start_us = clock_us();
	struct diag diag;
	int ret = store_maintain(maintenance->daemon->store, time(NULL), &diag);
	int64_t work_us = clock_us() - start_us;

	if (ret < 0) {
		metric_add(METRIC_MAINTENANCE_FAILED, 1);
		log_warn("%s; this part of the store's upkeep is put off", diag.text);
	} else if (ret == 0) {
		metric_add(METRIC_MAINTENANCE_ROUNDS, 1);
	}
	return MAX(MIN(work_us, MAX_REST_US), ret > 0 ? 0 : ROUND_PAUSE_US);
}

static void *maintain(void *context)
{
	struct maintenance *maintenance = context;
	struct timespec until;

	do {
		int64_t rest_us = take_step(maintenance);

		until = clock_timespec(clock_us() + rest_us);
	} while (sem_clockwait(&maintenance->stop, CLOCK_MONOTONIC, &until) < 0);
	return NULL;
}

int maintenance_start(struct daemon *daemon, struct diag *diag)
{
	struct maintenance *maintenance = calloc(1, sizeof(*maintenance));

	if (!maintenance)
		return diag_nomem(diag);
	maintenance->daemon = daemon;
	sem_init(&maintenance->stop, 0, 0);
	daemon->maintenance = maintenance;
	return thread_start(&maintenance->thread, "maintenance", maintain, maintenance, diag);
}

void maintenance_stop(struct daemon *daemon)
{
	struct maintenance *maintenance = daemon->maintenance;

	if (!maintenance)
		return;
	sem_post(&maintenance->stop);
	thread_join(&maintenance->thread);
	sem_destroy(&maintenance->stop);
	free(maintenance);
	daemon->maintenance = NULL;
}
