#include "base/relay.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

enum {
	BUFFER_BYTES = 128 << 10,
	KEEPALIVE_IDLE_S = 60,
	KEEPALIVE_INTERVAL_S = 10,
};

/* An operation on a side gives a number of bytes, or one of these. */
enum {
	ENDED = 0,
	MUST_WAIT = -1,
};

struct side {
	int fd;
	SSL *ssl;
	short wanted; /* poll() events */
};

struct flow {
	struct side *from, *to;
	size_t start, end; /* of the bytes that wait in the buffer */
	bool has_ended;	   /* no more will come */
	bool is_done;	   /* no more will go */
	char buffer[BUFFER_BYTES];
};

void relay_tune(int remote_fd)
{
	static const struct {
		int level, name, value;
	} options[] = {
		{ IPPROTO_TCP, TCP_NODELAY, 1 },
		/* What waits to be sent is then still in the processor's cache when it goes. */
		{ IPPROTO_TCP, TCP_NOTSENT_LOWAT, BUFFER_BYTES },
		{ SOL_SOCKET, SO_KEEPALIVE, 1 },
		{ IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S },
		{ IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_S },
	};

	for (size_t i = 0; i < ARRAY_SIZE(options); i++)
		setsockopt(remote_fd, options[i].level, options[i].name, &options[i].value,
			   sizeof(int));
}

/* @events is what a plain socket would wait for. */
static ssize_t outcome(struct side *side, ssize_t result, short events)
{
	if (result > 0)
		return result;
	if (side->ssl) {
		events = tls_wanted_events(side->ssl, (int)result);
		ERR_clear_error();
	} else if (result == 0 || (errno != EAGAIN && errno != EINTR)) {
		events = 0;
	}
	side->wanted |= events;
	return events ? MUST_WAIT : ENDED;
}

static ssize_t side_read(struct side *side, void *data, size_t length)
{
	return outcome(side,
		       side->ssl ? SSL_read(side->ssl, data, (int)length)
				 : recv(side->fd, data, length, 0),
		       POLLIN);
}

static ssize_t side_write(struct side *side, const void *data, size_t length)
{
	return outcome(side,
		       side->ssl ? SSL_write(side->ssl, data, (int)length)
				 : send(side->fd, data, length, MSG_NOSIGNAL),
		       POLLOUT);
}

static ssize_t side_end_writing(struct side *side)
{
	int result = side->ssl ? SSL_shutdown(side->ssl) : 0;

	if (result < 0 && outcome(side, result, POLLOUT) == MUST_WAIT)
		return MUST_WAIT;
	shutdown(side->fd, SHUT_WR);
	return ENDED;
}

static void fill(struct flow *flow)
{
	ssize_t got = 1;

	flow->start = flow->end = 0;
	while (got > 0 && flow->end < BUFFER_BYTES) {
		got = side_read(flow->from, flow->buffer + flow->end, BUFFER_BYTES - flow->end);
		flow->end += (size_t)MAX(got, 0);
	}
	flow->has_ended = got == ENDED;
}

/* Moves at most one buffer, so that the other direction gets its turn. False if it must wait. */
static bool advance(struct flow *flow)
{
	if (flow->is_done)
		return false;
	if (flow->start == flow->end && !flow->has_ended)
		fill(flow);
	while (flow->start < flow->end) {
		ssize_t sent =
			side_write(flow->to, flow->buffer + flow->start, flow->end - flow->start);

		if (sent <= 0) {
			flow->is_done = sent == ENDED;
			return flow->is_done;
		}
		flow->start += (size_t)sent;
	}
	if (!flow->has_ended)
		return flow->end > 0;
	flow->is_done = side_end_writing(flow->to) == ENDED;
	return flow->is_done;
}

/* False if the relay should end. */
static bool await(const struct relay *relay, const struct flow *out, bool can_go_on)
{
	const struct side *local = out->from, *remote = out->to;
	/* Once all is out, all that matters of the local side is whether it has hung up. */
	struct pollfd fds[] = { { local->wanted || out->is_done ? local->fd : -1, local->wanted,
				  0 },
				{ remote->wanted ? remote->fd : -1, remote->wanted, 0 },
				{ relay->cancel_fd, POLLIN, 0 } };
	int timeout_ms = remote->wanted & POLLOUT ? relay->stall_ms : -1;
	int ready = poll(fds, ARRAY_SIZE(fds), can_go_on ? 0 : timeout_ms);

	return (ready || can_go_on) && !fds[2].revents &&
	       !(out->is_done && (fds[0].revents & POLLHUP));
}

void relay_run(const struct relay *relay)
{
	struct side local = { .fd = relay->local_fd };
	struct side remote = { .fd = relay->remote_fd, .ssl = relay->ssl };
	struct flow *in = malloc(2 * sizeof(*in)), *out;
	bool moved;

	if (!in)
		return;
	out = in + 1;
	/* Buffers are left untouched, so that an idle connection takes next to no memory. */
	memset(in, 0, offsetof(struct flow, buffer));
	memset(out, 0, offsetof(struct flow, buffer));
	in->from = out->to = &remote;
	in->to = out->from = &local;
	do {
		local.wanted = remote.wanted = 0;
		moved = advance(in);
		moved |= advance(out);
		/* A local writer must learn that nobody listens any more. */
		if (out->is_done && !out->has_ended)
			shutdown(local.fd, SHUT_RD);
	} while (!(in->is_done && out->is_done) && await(relay, out, moved));
	free(in);
}
