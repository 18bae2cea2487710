#include "base/parallel.h"

#include <sched.h>

struct job {
	int (*task)(void *context, size_t index, unsigned worker);
	void *context;
	size_t count;
	atomic_size_t next;
	atomic_uint workers;
	atomic_int error;
};

unsigned parallel_workers(void)
{
	cpu_set_t cpus;

	/* The call fails only on a machine with more cores than the set holds. */
	if (sched_getaffinity(0, sizeof(cpus), &cpus) < 0)
		return PARALLEL_MAX_WORKERS;
	return (unsigned)MIN(CPU_COUNT(&cpus), PARALLEL_MAX_WORKERS);
}

static void *work(void *argument)
{
	struct job *job = argument;
	unsigned worker = job->workers++;

	for (size_t index; !job->error && (index = job->next++) < job->count;) {
		int ret = job->task(job->context, index, worker);
		int none = 0;

		if (ret < 0)
			atomic_compare_exchange_strong(&job->error, &none, ret);
	}
	return NULL;
}

int parallel_for(size_t count, int (*task)(void *context, size_t index, unsigned worker),
		 void *context)
{
	struct job job = { .task = task, .context = context, .count = count };
	size_t wanted = count > 1 ? MIN(count, parallel_workers()) : 1;
	pthread_t threads[PARALLEL_MAX_WORKERS];
	size_t started = 0;

	/* A thread that cannot start leaves its share to the others. */
	while (started + 1 < wanted && pthread_create(&threads[started], NULL, work, &job) == 0)
		started++;
	work(&job);
	while (started)
		pthread_join(threads[--started], NULL);
	return job.error;
}
