#include "daemon/ingest/ack_worker.h"

#include "base/thread.h"

struct ack_worker {
	void (*work)(struct store *store, struct ack_list *acks);
	struct store *store;
	struct thread thread;

	pthread_mutex_t lock; /* a leaf, over what follows */
	pthread_cond_t changed;
	struct ack_list queue;
	bool is_stopping;
};

void ack_worker_submit(struct ack_worker *worker, struct ack *ack)
{
	pthread_mutex_lock(&worker->lock);
	STAILQ_INSERT_TAIL(&worker->queue, ack, in_worker);
	pthread_cond_signal(&worker->changed);
	pthread_mutex_unlock(&worker->lock);
}

/* Returns false once it is stopped and has nothing left. */
static bool await_acks(struct ack_worker *worker, struct ack_list *acks)
{
	STAILQ_INIT(acks);
	pthread_mutex_lock(&worker->lock);
	while (STAILQ_EMPTY(&worker->queue) && !worker->is_stopping)
		pthread_cond_wait(&worker->changed, &worker->lock);
	STAILQ_CONCAT(acks, &worker->queue);
	pthread_mutex_unlock(&worker->lock);
	return !STAILQ_EMPTY(acks);
}

static void *run_worker(void *argument)
{
	struct ack_worker *worker = argument;
	struct ack_list acks;

	while (await_acks(worker, &acks))
		worker->work(worker->store, &acks);
	return NULL;
}

int ack_worker_start(const char *name, void (*work)(struct store *store, struct ack_list *acks),
		     struct store *store, struct ack_worker **out, struct diag *diag)
{
	struct ack_worker *worker = malloc(sizeof(*worker));
	int ret;

	if (!worker)
		return diag_nomem(diag);
	*worker = (struct ack_worker){ .work = work,
				       .store = store,
				       .lock = PTHREAD_MUTEX_INITIALIZER };
	thread_cond_init(&worker->changed);
	STAILQ_INIT(&worker->queue);
	ret = thread_start(&worker->thread, name, run_worker, worker, diag);
	if (ret < 0) {
		ack_worker_stop(worker);
		return ret;
	}
	*out = worker;
	return 0;
}

void ack_worker_stop(struct ack_worker *worker)
{
	if (!worker)
		return;
	pthread_mutex_lock(&worker->lock);
	worker->is_stopping = true;
	pthread_cond_signal(&worker->changed);
	pthread_mutex_unlock(&worker->lock);
	thread_join(&worker->thread);
	pthread_cond_destroy(&worker->changed);
	free(worker);
}
