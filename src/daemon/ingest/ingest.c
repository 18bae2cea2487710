#include "daemon/ingest/ingest.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/log.h"
#include "base/parallel.h"
#include "base/thread.h"
#include "daemon/ingest/loop.h"
#include "daemon/ingest/upload.h"

enum {
	/* After running out of descriptors. */
	ACCEPT_PAUSE_MS = 100,
};

struct ingest {
	struct intake_shared shared;
	struct loop *loops[PARALLEL_MAX_WORKERS];
	size_t loop_count;
	struct thread acceptor;
	int stop_fd;
};

/* Hands the connection to a loop, or turns it away at the limit. */
static void adopt(struct ingest *ingest, int fd)
{
	static const char refusal[] = "RETRY too many connections (max_connections)\n";
	struct loop *idlest = ingest->loops[0];
	size_t total = 0;

	for (size_t i = 0; i < ingest->loop_count; i++) {
		total += loop_connections(ingest->loops[i]);
		if (loop_connections(ingest->loops[i]) < loop_connections(idlest))
			idlest = ingest->loops[i];
	}
	if (total < daemon_limits(ingest->shared.daemon).max_connections) {
		loop_adopt(idlest, fd);
		return;
	}
	metric_add(METRIC_INGEST_REFUSED, 1);
	log_warn("%zu senders are connected (max_connections); another is told to retry", total);
	send(fd, refusal, sizeof(refusal) - 1, MSG_NOSIGNAL);
	close(fd);
}

/* Takes up to a full backlog. Fails if the daemon is short of something. */
static int accept_waiting(struct ingest *ingest, int listener)
{
	for (int i = 0; i < SOMAXCONN; i++) {
		int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
		struct diag diag;

		if (fd >= 0) {
			adopt(ingest, fd);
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
	int listener = ingest->shared.daemon->listeners[ENDPOINT_INGEST];
	struct pollfd fds[] = { { ingest->stop_fd, POLLIN, 0 }, { listener, POLLIN, 0 } };

	/* One more round after the stop takes those that connected just before it. */
	while (!fds[0].revents) {
		poll(fds, ARRAY_SIZE(fds), -1);
		if (fds[1].revents && accept_waiting(ingest, listener) < 0)
			poll(fds, 1, ACCEPT_PAUSE_MS);
	}
	return NULL;
}

static int start_parts(struct ingest *ingest, size_t count, struct diag *diag)
{
	struct intake_shared *shared = &ingest->shared;
	struct mailbox *mailboxes[PARALLEL_MAX_WORKERS];
	int ret;

	for (size_t i = 0; i < count; i++) {
		ret = loop_new(shared, &ingest->loops[i], diag);
		if (ret < 0)
			return ret;
		mailboxes[ingest->loop_count++] = loop_mailbox(ingest->loops[i]);
	}
	ret = flusher_start(shared->daemon, &shared->claims, mailboxes, count, &shared->batches,
			    diag);
	if (ret == 0)
		ret = flusher_start(shared->daemon, &shared->claims, mailboxes, count,
				    &shared->streams, diag);
	if (ret == 0)
		ret = uploader_start(shared->daemon->store, &shared->uploader, diag);
	for (size_t i = 0; ret == 0 && i < count; i++)
		ret = loop_start(ingest->loops[i], diag);
	return ret < 0 ? ret
		       : thread_start(&ingest->acceptor, "acceptor", run_acceptor, ingest, diag);
}

int ingest_start(struct daemon *daemon, struct diag *diag)
{
	struct ingest *ingest = calloc(1, sizeof(*ingest));
	size_t threads = daemon->initial.ingest.threads;

	if (!ingest)
		return diag_nomem(diag);
	daemon->ingest = ingest;
	ingest->shared.daemon = daemon;
	pthread_mutex_init(&ingest->shared.claims.lock, NULL);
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
