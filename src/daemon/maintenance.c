#include "daemon/maintenance.h"

#include <semaphore.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "daemon/files/cache.h"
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
	uint64_t files_removed;
};

struct store_options maintenance_store_options(const struct config *config)
{
	const struct store_config *store = &config->store;

	return (struct store_options){
		.dir = config->store_dir,
		.postgres = store->postgres,
		.policy = {
			.max_age_s = (int64_t)store->retention_s,
			.max_bytes = store->max_bytes,
			.token_lifetime_s = (int64_t)store->token_lifetime_s,
			.max_label_sets = store->max_label_sets,
			.max_binaries = store->max_binaries,
			.binary_cache_bytes = store->binary_cache_bytes,
			.drop_labels = store->drop_labels,
		},
	};
}

static int apply_policy(struct maintenance *maintenance, struct diag *diag)
{
	struct config *config = &maintenance->config;
	struct store_options options;

	daemon_config(maintenance->daemon, config);
	if (memcmp(&config->store, &maintenance->applied, sizeof(config->store)) == 0)
		return 0;
	maintenance->applied = config->store;
	options = maintenance_store_options(config);
	return store_set_policy(maintenance->daemon->store, &options.policy, diag);
}

/* A deleted file keeps its space for as long as the cache has it open. */
static void release_removed_files(struct maintenance *maintenance)
{
	uint64_t removed = store_files_removed(maintenance->daemon->store);

	if (removed != maintenance->files_removed)
		cache_trim(maintenance->daemon->cache, 0);
	maintenance->files_removed = removed;
}

/* Returns how long to rest. */
static int64_t take_step(struct maintenance *maintenance)
{
	int64_t start_us = clock_us(), work_us;
	struct diag diag;
	int ret = apply_policy(maintenance, &diag);

	if (ret == 0)
		ret = store_maintain(maintenance->daemon->store, time(NULL), &diag);
	release_removed_files(maintenance);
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
