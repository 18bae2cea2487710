#include "store/gate.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/thread.h"

enum {
	LONG_LOG_BYTES = 128 << 20,
	MAX_WAIT_US = 2000000,
};

void gate_init(struct gate *gate, const char *log_path)
{
	*gate = (struct gate){ .log_path = log_path,
			       .lock = PTHREAD_MUTEX_INITIALIZER,
			       .limit_bytes = LONG_LOG_BYTES };
	thread_cond_init(&gate->changed);
}

static off_t measure(const struct gate *gate)
{
	struct stat log;

	return stat(gate->log_path, &log) < 0 ? 0 : log.st_size;
}

void gate_enter(struct gate *gate, void (*empty_log)(void *context), void *context)
{
	struct timespec until = clock_timespec(clock_us() + MAX_WAIT_US);

	pthread_mutex_lock(&gate->lock);
	while (measure(gate) > gate->limit_bytes) {
		if (gate->snapshots && !pthread_cond_timedwait(&gate->changed, &gate->lock, &until))
			continue;
		empty_log(context);
		/* A snapshot that stays, as a slow backup's does, must not hold up every other. */
		gate->limit_bytes = 2 * measure(gate) + LONG_LOG_BYTES;
		pthread_cond_broadcast(&gate->changed);
	}
	gate->snapshots++;
	pthread_mutex_unlock(&gate->lock);
}

void gate_leave(struct gate *gate)
{
	pthread_mutex_lock(&gate->lock);
	if (--gate->snapshots == 0)
		pthread_cond_broadcast(&gate->changed);
	pthread_mutex_unlock(&gate->lock);
}
