#include "base/thread.h"

int thread_start(struct thread *thread, const char *name, void *(*run)(void *), void *argument,
		 struct diag *diag)
{
	errno = pthread_create(&thread->id, NULL, run, argument);
	if (errno)
		return diag_errno(diag, "cannot start the %s thread", name);
	thread->is_running = true;
	pthread_setname_np(thread->id, name);
	return 0;
}

void thread_join(struct thread *thread)
{
	if (thread->is_running)
		pthread_join(thread->id, NULL);
	thread->is_running = false;
}

void thread_cond_init(pthread_cond_t *condition)
{
	pthread_condattr_t attributes;

	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
	pthread_cond_init(condition, &attributes);
	pthread_condattr_destroy(&attributes);
}
