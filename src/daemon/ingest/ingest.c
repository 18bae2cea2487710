#include "daemon/ingest/ingest.h"

#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/thread.h"
#include "daemon/ingest/batch.h"
#include "daemon/ingest/have.h"
#include "daemon/ingest/loop.h"
#include "daemon/ingest/upload.h"
#include "daemon/remote.h"

enum {
	/* After running out of descriptors. */
	ACCEPT_PAUSE_MS = 100,
	/* Longer than an agent waits between two pushes. */
	POSTPONEMENT_MS = 15 * 60 * 1000,
};

struct ingest {
	struct ingest_shared shared;
	struct loop *loops[PARALLEL_MAX_WORKERS];
	size_t loop_count;
	struct thread acceptor;
	int stop_fd, remote_listener;
};

static struct loop *least_busy_loop(const struct ingest *ingest)
{
	struct loop *least = ingest->loops[0];

	for (size_t i = 1; i < ingest->loop_count; i++)
		if (loop_connections(ingest->loops[i]) < loop_connections(least))
			least = ingest->loops[i];
	return least;
}

/* Takes up to a full backlog. Fails if the daemon is short of something. */
static int accept_waiting(struct ingest *ingest, int listener, bool is_remote)
{
	for (int i = 0; i < SOMAXCONN; i++) {
		int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
		struct diag diag;

		if (fd >= 0) {
			loop_adopt(least_busy_loop(ingest), fd, is_remote);
		} else if (errno == EAGAIN) {
			break;
		} else if (errno != ECONNABORTED && errno != EINTR) {
			int ret = diag_errno(&diag, "cannot accept a sender");

			log_warn("%s; it has to wait", diag.text);
			return ret;
		}
	}
	return 0;
}

static void *run_acceptor(void *argument)
{
	struct ingest *ingest = argument;
	int listener = ingest->shared.daemon->listeners[SERVICE_INGEST];
	struct pollfd fds[] = { { ingest->stop_fd, POLLIN, 0 },
				{ listener, POLLIN, 0 },
				{ ingest->remote_listener, POLLIN, 0 } };

	/* One more round after the stop takes those that connected just before it. */
	while (!fds[0].revents) {
		poll(fds, ARRAY_SIZE(fds), -1);
		for (size_t i = 1; i < ARRAY_SIZE(fds); i++)
			if (fds[i].revents &&
			    accept_waiting(ingest, fds[i].fd, fds[i].fd != listener) < 0)
				poll(fds, 1, ACCEPT_PAUSE_MS);
	}
	return NULL;
}

static int start_parts(struct ingest *ingest, size_t count, struct diag *diag)
{
	struct ingest_shared *shared = &ingest->shared;
	struct ack_queue *queues[PARALLEL_MAX_WORKERS];
	int ret;

	for (size_t i = 0; i < count; i++) {
		ret = loop_new(shared, &ingest->loops[i], diag);
		if (ret < 0)
			return ret;
		queues[ingest->loop_count++] = loop_ack_queue(ingest->loops[i]);
	}
	ret = flusher_start(shared->daemon, &shared->inflight, queues, count, &shared->batches,
			    diag);
	if (ret < 0)
		return ret;
	ret = flusher_start(shared->daemon, &shared->inflight, queues, count, &shared->streams,
			    diag);
	if (ret < 0)
		return ret;
	ret = uploader_start(shared->daemon->store, &shared->uploader, diag);
	if (ret < 0)
		return ret;
	ret = ack_worker_start("token-finder", batch_find_tokens, shared->daemon->store,
			       &shared->token_finder, diag);
	if (ret < 0)
		return ret;
	ret = ack_worker_start("file-finder", have_answer, shared->daemon->store,
			       &shared->file_finder, diag);
	if (ret < 0)
		return ret;
	for (size_t i = 0; i < count; i++) {
		ret = loop_start(ingest->loops[i], diag);
		if (ret < 0)
			return ret;
	}
	return thread_start(&ingest->acceptor, "acceptor", run_acceptor, ingest, diag);
}

int ingest_start(struct daemon *daemon, struct diag *diag)
{
	struct ingest *ingest = calloc(1, sizeof(*ingest));
	size_t threads = daemon->initial.ingest.threads;

	if (!ingest)
		return diag_nomem(diag);
	daemon->ingest = ingest;
	ingest->shared.daemon = daemon;
	pthread_mutex_init(&ingest->shared.inflight.lock, NULL);
	pthread_mutex_init(&ingest->shared.postponed.lock, NULL);
	ingest->remote_listener = remote_listener(daemon, SERVICE_INGEST);
	ingest->stop_fd = eventfd(0, EFD_CLOEXEC);
	if (ingest->stop_fd < 0)
		return diag_errno(diag, "cannot make an eventfd");
	return start_parts(ingest, threads ? threads : parallel_workers(), diag);
}

void ingest_stop(struct daemon *daemon)
{
	struct ingest *ingest = daemon->ingest;

	if (!ingest)
		return;
	if (ingest->stop_fd >= 0) {
		eventfd_write(ingest->stop_fd, 1);
		thread_join(&ingest->acceptor);
		close(ingest->stop_fd);
	}
	for (size_t i = 0; i < ingest->loop_count; i++)
		loop_stop(ingest->loops[i]);
	for (size_t i = 0; i < ingest->loop_count; i++)
		loop_join(ingest->loops[i]);
	ack_worker_stop(ingest->shared.file_finder);
	ack_worker_stop(ingest->shared.token_finder);
	/* Batches that waited for their tokens still need a flusher. */
	for (size_t i = 0; i < ingest->loop_count; i++)
		loop_take_completed(ingest->loops[i]);
	uploader_stop(ingest->shared.uploader);
	flusher_stop(ingest->shared.streams);
	flusher_stop(ingest->shared.batches);
	for (size_t i = 0; i < ingest->loop_count; i++)
		loop_free(ingest->loops[i]);
	free(ingest);
	daemon->ingest = NULL;
}

bool ingest_is_responsive(struct ingest *ingest)
{
	bool all = true;

	for (size_t i = 0; i < ingest->loop_count; i++)
		all &= loop_probe(ingest->loops[i]);
	return all;
}

bool ingest_has_postponed(struct ingest *ingest, struct diag *why)
{
	struct postponement *postponed = &ingest->shared.postponed;
	bool is_recent;

	pthread_mutex_lock(&postponed->lock);
	is_recent = postponed->why.text[0] && clock_ms() - postponed->time_ms < POSTPONEMENT_MS;
	*why = postponed->why;
	pthread_mutex_unlock(&postponed->lock);
	return is_recent;
}
