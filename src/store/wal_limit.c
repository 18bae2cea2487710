#include "store/wal_limit.h"

#include "base/clock.h"
#include "base/thread.h"

enum {
	MAX_WAIT_US = 2000000
};

void wal_limit_init(struct wal_limit *limit, const char *log_path)
{
	*limit = (struct wal_limit){ .log_path = log_path,
				     .lock = PTHREAD_MUTEX_INITIALIZER,
				     .bytes = WAL_LIMIT_BYTES };
	thread_cond_init(&limit->changed);
}

off_t wal_limit_measure(const struct wal_limit *limit)
{
	struct stat log;

	return stat(limit->log_path, &log) < 0 ? 0 : log.st_size;
}

void wal_limit_enter(struct wal_limit *limit, void (*empty_log)(void *context), void *context)
{
	struct timespec until = clock_timespec(clock_us() + MAX_WAIT_US);

	pthread_mutex_lock(&limit->lock);
	while (wal_limit_measure(limit) > limit->bytes) {
		if (limit->snapshots &&
		    !pthread_cond_timedwait(&limit->changed, &limit->lock, &until))
			continue;
		empty_log(context);
		/* A snapshot that stays, as a slow backup's does, must not hold up every other. */
		limit->bytes = 2 * wal_limit_measure(limit) + WAL_LIMIT_BYTES;
		pthread_cond_broadcast(&limit->changed);
	}
	limit->snapshots++;
	pthread_mutex_unlock(&limit->lock);
}

void wal_limit_leave(struct wal_limit *limit)
{
	pthread_mutex_lock(&limit->lock);
	if (--limit->snapshots == 0)
		pthread_cond_broadcast(&limit->changed);
	pthread_mutex_unlock(&limit->lock);
}
