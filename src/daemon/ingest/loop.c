#include "daemon/ingest/loop.h"

#include <event2/event.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/thread.h"
#include "daemon/ingest/session.h"

enum {
	READS_PER_WAKE_UP = 4,
	/* How long a stop waits for senders to take their replies. */
	STOP_GRACE_S = 5,
};

/* What comes down a loop's pipe is a descriptor, or one of these. */
enum {
	ORDER_STOP = -1,
	ORDER_PROBE = -2,
};

struct connection {
	struct session session; /* first, so that a session leads to its connection */
	struct loop *loop;
	int fd;
	struct event *readable, *writable;
	/* Read but not taken: an unfinished line or, if `has_backlog`, more. */
	VEC(char) unread;
	bool has_backlog;
	size_t held_bytes;
	LIST_ENTRY(connection) in_loop;
	struct connection_queue *queue; /* the one that it is in, or NULL */
	TAILQ_ENTRY(connection) in_queue;
};

TAILQ_HEAD(connection_queue, connection);

struct loop {
	struct intake intake;
	struct thread thread;
	struct event_base *base;
	struct event *mail, *alarm, *orders;
	int pipe[2];
	LIST_HEAD(, connection) connections;
	struct connection_queue paused; /* until a flush frees memory, or a turn ends */
	atomic_size_t connection_count;
	atomic_bool is_probed;
	bool is_stopping;
	char buffer[PARSER_MAX_LINE_BYTES + SESSION_MAX_APPETITE];
};

static void enqueue(struct connection *connection, struct connection_queue *queue)
{
	if (connection->queue == queue)
		return;
	if (connection->queue)
		TAILQ_REMOVE(connection->queue, connection, in_queue);
	if (queue)
		TAILQ_INSERT_TAIL(queue, connection, in_queue);
	connection->queue = queue;
}

static void release_socket(struct loop *loop, int fd)
{
	loop->connection_count--;
	metric_add(METRIC_INGEST_CONNECTIONS, -1);
	close(fd);
}

static void close_connection(struct connection *connection)
{
	struct loop *loop = connection->loop;

	enqueue(connection, NULL);
	LIST_REMOVE(connection, in_loop);
	if (connection->readable)
		event_free(connection->readable);
	if (connection->writable)
		event_free(connection->writable);
	session_free(&connection->session);
	vec_free(&connection->unread);
	intake_hold(&loop->intake, &connection->held_bytes, 0);
	release_socket(loop, connection->fd);
	free(connection);
	if (loop->is_stopping && LIST_EMPTY(&loop->connections))
		event_base_loopbreak(loop->base);
}

/* Feeds @data, which starts with all that was unread, and keeps what is not taken. */
static int feed(struct connection *connection, const char *data, size_t length)
{
	size_t taken = session_feed(&connection->session, data, length, &connection->has_backlog);
	size_t left = length - taken;

	connection->unread.count = 0;
	if (vec_reserve(&connection->unread, left) < 0)
		return -ENOMEM;
	if (left)
		memmove(connection->unread.items, data + taken, left);
	else
		vec_free(&connection->unread);
	connection->unread.count = left;
	return 0;
}

static void end_input(struct connection *connection, enum session_end why)
{
	struct word rest = { connection->unread.items, connection->unread.count };

	session_end(&connection->session, why, rest);
}

/* 1 if there may be more to read at once, 0 if not, or -ENOMEM. */
static int read_once(struct connection *connection)
{
	struct loop *loop = connection->loop;
	size_t kept = connection->unread.count;
	size_t room = session_appetite(&connection->session);
	ssize_t got = read(connection->fd, loop->buffer + kept, room);
	int ret;

	if (got < 0 && (errno == EAGAIN || errno == EINTR))
		return 0;
	if (got <= 0) {
		end_input(connection, loop->is_stopping ? SESSION_STOPPING : SESSION_CLOSED);
		return 0;
	}
	metric_add(METRIC_INGEST_BYTES, got);
	if (kept)
		memcpy(loop->buffer, connection->unread.items, kept);
	ret = feed(connection, loop->buffer, kept + (size_t)got);
	return ret < 0 ? ret : (size_t)got == room;
}

static int take_input(struct connection *connection)
{
	struct session *session = &connection->session;
	int ret = 1;

	enqueue(connection, NULL);
	for (int i = 0; i < READS_PER_WAKE_UP && ret > 0 && session_wants_input(session); i++) {
		if (session_must_wait(session)) {
			metric_add(METRIC_INGEST_PAUSES, 1);
			enqueue(connection, &connection->loop->paused);
			break;
		}
		if (connection->has_backlog)
			ret = feed(connection, connection->unread.items, connection->unread.count);
		else
			ret = read_once(connection);
	}
	return MIN(ret, 0);
}

static void send_replies(struct connection *connection)
{
	struct writer *replies = &connection->session.replies;
	ssize_t sent;

	if (!replies->length)
		return;
	sent = send(connection->fd, replies->data, replies->length, MSG_NOSIGNAL);
	if (sent < 0 && (errno == EAGAIN || errno == EINTR))
		return;
	/* A sender that has gone takes no replies, but what it sent before still counts. */
	if (sent < 0 || (size_t)sent == replies->length) {
		writer_free(replies);
		return;
	}
	replies->length -= (size_t)sent;
	memmove(replies->data, replies->data + sent, replies->length);
}

static int watch(struct connection *connection, struct event *event, bool is_wanted)
{
	struct timeval idle = { .tv_sec = (time_t)connection->loop->intake.limits.idle_timeout_s };

	if (is_wanted == !!event_pending(event, EV_READ | EV_WRITE, NULL))
		return 0;
	return is_wanted ? event_add(event, &idle) : event_del(event);
}

/* Nothing says that a turn has run out. */
static int look_again_soon(struct loop *loop)
{
	static const struct timeval turn = { .tv_usec = INTAKE_TURN_MS * 1000L };

	return event_pending(loop->alarm, EV_TIMEOUT, NULL) ? 0 : event_add(loop->alarm, &turn);
}

/* Sends what it can and decides what to wait for. May close the connection. */
static void carry_on(struct connection *connection)
{
	struct session *session = &connection->session;
	bool reads;

	send_replies(connection);
	intake_hold(&connection->loop->intake, &connection->held_bytes,
		    connection->unread.capacity + session->replies.capacity);
	reads = session_wants_input(session) && !connection->queue;
	if ((session_is_over(session) && !session->replies.length) ||
	    (connection->queue && look_again_soon(connection->loop) < 0) ||
	    watch(connection, connection->readable, reads) < 0 ||
	    watch(connection, connection->writable, session->replies.length > 0) < 0)
		close_connection(connection);
	else if (reads && connection->has_backlog)
		event_active(connection->readable, EV_READ, 0);
}

static void serve(struct connection *connection)
{
	if (take_input(connection) < 0)
		close_connection(connection);
	else
		carry_on(connection);
}

static void refresh_limits(struct loop *loop)
{
	loop->intake.limits = daemon_limits(loop->intake.shared->daemon);
}

static void on_readable(evutil_socket_t fd, short what, void *argument)
{
	struct connection *connection = argument;

	(void)fd;
	refresh_limits(connection->loop);
	if (what & EV_READ) {
		serve(connection);
	} else if (!session_owes_replies(&connection->session)) {
		metric_add(METRIC_INGEST_TIMEOUTS, 1);
		end_input(connection, SESSION_IDLE);
		carry_on(connection);
	}
}

static void on_writable(evutil_socket_t fd, short what, void *connection)
{
	(void)fd;
	if (what & EV_WRITE) {
		carry_on(connection);
	} else {
		metric_add(METRIC_INGEST_TIMEOUTS, 1);
		close_connection(connection);
	}
}

/* Hands back the tickets that were posted, and queues each connection that had one. */
static void deliver(struct loop *loop, struct connection_queue *answered)
{
	struct ticket_list tickets = STAILQ_HEAD_INITIALIZER(tickets);

	mailbox_take(&loop->intake.mailbox, &tickets);
	for (struct ticket *ticket; (ticket = ticket_list_pop(&tickets));) {
		struct connection *connection = (struct connection *)session_receive(ticket);

		if (connection && !connection->queue)
			enqueue(connection, answered);
	}
}

/* The longest wait is served first. Whoever fills the shards again goes behind those that are
 * passed over for it. */
static void resume_paused(struct loop *loop)
{
	struct connection_queue resumed = TAILQ_HEAD_INITIALIZER(resumed);
	struct connection_queue passed_over = TAILQ_HEAD_INITIALIZER(passed_over);
	struct connection *connection;

	while ((connection = TAILQ_FIRST(&loop->paused)))
		enqueue(connection, &resumed);
	while ((connection = TAILQ_FIRST(&resumed))) {
		if (session_must_wait(&connection->session)) {
			enqueue(connection, &passed_over);
			carry_on(connection);
		} else {
			serve(connection);
		}
	}
	while ((connection = TAILQ_LAST(&passed_over, connection_queue))) {
		enqueue(connection, NULL);
		TAILQ_INSERT_HEAD(&loop->paused, connection, in_queue);
		connection->queue = &loop->paused;
	}
}

static void on_mail(evutil_socket_t fd, short what, void *loop)
{
	struct connection_queue answered = TAILQ_HEAD_INITIALIZER(answered);

	(void)fd, (void)what;
	refresh_limits(loop);
	deliver(loop, &answered);
	for (struct connection *connection; (connection = TAILQ_FIRST(&answered));) {
		enqueue(connection, NULL);
		carry_on(connection);
	}
	resume_paused(loop);
}

static void open_connection(struct loop *loop, int fd)
{
	struct connection *connection = calloc(1, sizeof(*connection));

	if (!connection) {
		release_socket(loop, fd);
		return;
	}
	session_init(&connection->session, &loop->intake);
	connection->loop = loop;
	connection->fd = fd;
	connection->readable =
		event_new(loop->base, fd, EV_READ | EV_PERSIST, on_readable, connection);
	connection->writable =
		event_new(loop->base, fd, EV_WRITE | EV_PERSIST, on_writable, connection);
	LIST_INSERT_HEAD(&loop->connections, connection, in_loop);
	if (connection->readable && connection->writable)
		serve(connection);
	else
		close_connection(connection);
}

/* After a shutdown of the reading half, what was sent before is still read, and then the end. */
static void begin_stop(struct loop *loop)
{
	struct connection *connection;

	loop->is_stopping = true;
	LIST_FOREACH (connection, &loop->connections, in_loop)
		shutdown(connection->fd, SHUT_RD);
	if (LIST_EMPTY(&loop->connections) ||
	    event_base_loopexit(loop->base, &(struct timeval){ .tv_sec = STOP_GRACE_S }) < 0)
		event_base_loopbreak(loop->base);
}

static void on_orders(evutil_socket_t fd, short what, void *argument)
{
	struct loop *loop = argument;
	int orders[16];
	ssize_t got = read(fd, orders, sizeof(orders));

	(void)what;
	refresh_limits(loop);
	for (ssize_t i = 0; i < got / (ssize_t)sizeof(*orders); i++) {
		if (orders[i] == ORDER_STOP)
			begin_stop(loop);
		else if (orders[i] == ORDER_PROBE)
			loop->is_probed = false;
		else
			open_connection(loop, orders[i]);
	}
}

static void *run(void *argument)
{
	struct loop *loop = argument;

	/* Senders would wait for ever on a loop that has ended. A restart loses nothing. */
	if (event_base_dispatch(loop->base) < 0) {
		log_error("an event loop has failed; aborting");
		abort();
	}
	for (struct connection *at = LIST_FIRST(&loop->connections), *next; at; at = next) {
		next = LIST_NEXT(at, in_loop);
		close_connection(at);
	}
	return NULL;
}

static int send_order(struct loop *loop, int order)
{
	return file_write_all(loop->pipe[1], &order, sizeof(order));
}

static int make_events(struct loop *loop, struct diag *diag)
{
	if (pipe2(loop->pipe, O_CLOEXEC) < 0)
		return diag_errno(diag, "cannot make a pipe");
	loop->base = event_base_new();
	if (!loop->base)
		return diag_nomem(diag);
	loop->mail = event_new(loop->base, -1, 0, on_mail, loop);
	loop->alarm = event_new(loop->base, -1, 0, on_mail, loop);
	loop->orders = event_new(loop->base, loop->pipe[0], EV_READ | EV_PERSIST, on_orders, loop);
	loop->intake.mailbox.event = loop->mail;
	if (!loop->mail || !loop->alarm || !loop->orders || event_add(loop->orders, NULL) < 0)
		return diag_nomem(diag);
	return 0;
}

int loop_new(struct intake_shared *shared, struct loop **out, struct diag *diag)
{
	struct loop *loop = calloc(1, sizeof(*loop));
	int ret;

	if (!loop)
		return diag_nomem(diag);
	loop->intake.shared = shared;
	loop->pipe[0] = loop->pipe[1] = -1;
	mailbox_init(&loop->intake.mailbox);
	TAILQ_INIT(&loop->paused);
	ret = make_events(loop, diag);
	if (ret < 0) {
		loop_free(loop);
		return ret;
	}
	*out = loop;
	return 0;
}

struct mailbox *loop_mailbox(struct loop *loop)
{
	return &loop->intake.mailbox;
}

int loop_start(struct loop *loop, struct diag *diag)
{
	return thread_start(&loop->thread, "ingest", run, loop, diag);
}

void loop_adopt(struct loop *loop, int fd)
{
	loop->connection_count++;
	metric_add(METRIC_INGEST_CONNECTIONS, 1);
	if (send_order(loop, fd) < 0)
		release_socket(loop, fd);
}

size_t loop_connections(const struct loop *loop)
{
	return loop->connection_count;
}

bool loop_probe(struct loop *loop)
{
	return !atomic_exchange(&loop->is_probed, true) && send_order(loop, ORDER_PROBE) == 0;
}

void loop_stop(struct loop *loop)
{
	send_order(loop, ORDER_STOP);
}

void loop_join(struct loop *loop)
{
	thread_join(&loop->thread);
}

void loop_free(struct loop *loop)
{
	if (!loop)
		return;
	/* Only orphans are left. */
	deliver(loop, NULL);
	if (loop->mail)
		event_free(loop->mail);
	if (loop->alarm)
		event_free(loop->alarm);
	if (loop->orders)
		event_free(loop->orders);
	if (loop->base)
		event_base_free(loop->base);
	if (loop->pipe[0] >= 0) {
		close(loop->pipe[0]);
		close(loop->pipe[1]);
	}
	free(loop);
}
