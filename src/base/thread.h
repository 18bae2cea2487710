/* thread.h - a named thread that is safe to join whether or not it started. */
#pragma once

#include "base/diag.h"

/* Zeroed, it is not running. */
struct thread {
	pthread_t id;
	bool is_running;
};

/* @name is what top and perf show: up to 15 bytes. */
int thread_start(struct thread *thread, const char *name, void *(*run)(void *), void *argument,
		 struct diag *diag);
void thread_join(struct thread *thread);

/* A condition whose timed waits go by the clock of base/clock.h. */
void thread_cond_init(pthread_cond_t *condition);
