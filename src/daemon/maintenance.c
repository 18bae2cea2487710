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
	struct config config;
	struct store_config applied;
};

static int apply_policy(struct maintenance *maintenance, struct diag *diag)
{
	struct config *config = &maintenance->config;
	struct store_options options;

	daemon_config(maintenance->daemon, config);
	if (memcmp(&config->store, &maintenance->applied, sizeof(config->store)) == 0)
		return 0;
	maintenance->applied = config->store;
	options = config_store_options(config);
	return store_set_policy(maintenance->daemon->store, &options.policy, diag);
}

/* Returns how long to rest. */
static int64_t take_step(struct maintenance *maintenance)
{
	int64_t start_us = clock_us(), work_us;
	struct diag diag;
	int ret = apply_policy(maintenance, &diag);

	if (ret == 0)
		ret = store_maintain(maintenance->daemon->store, time(NULL), &diag);
	work_us = clock_us() - start_us;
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
	maintenance->applied = daemon->initial.store;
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
