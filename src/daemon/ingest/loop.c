#include "daemon/ingest/loop.h"

#include <event2/event.h>

#include "base/log.h"
#include "base/thread.h"
#include "daemon/ingest/session.h"
#include "daemon/ingest/transport.h"
#include "daemon/metrics.h"

enum {
	/* How long a stop waits for senders to take their replies. */
	STOP_GRACE_S = 5,
};

struct connection {
	struct session session; /* first, so that a session leads to its connection */
	struct transport transport;
	struct loop *loop;
	enum {
		PHASE_HANDSHAKE,
		PHASE_SESSION,
		PHASE_CLOSING, /* a remote client has a moment to read the last words, and close */
	} phase;
	struct event *readable, *writable;
	/* It limits the first and last phase. In a session it is work that no socket announces. */
	struct event *timer;
	/* Read but not taken: an unfinished line or, if `has_backlog`, more. */
	VEC(char) unread;
	bool has_backlog, is_paused, is_listed;
	size_t held_bytes;
	LIST_ENTRY(connection) in_loop;
	TAILQ_ENTRY(connection) in_paused;
};

struct loop {
	struct ingest_context context;
	struct thread thread;
	struct event_base *base;
	struct event *wake, *slot_timer, *stop;
	LIST_HEAD(, connection) connections;
	/* These wait until a flush frees memory, or a read slot is free. */
	TAILQ_HEAD(connection_queue, connection) paused;
	atomic_size_t connection_count;
	atomic_bool is_probed;
	bool is_stopping;
	char buffer[PARSER_MAX_LINE_BYTES + THROTTLE_MAX_READ_BYTES];
};

static void free_event(struct event *event)
{
	if (event)
		event_free(event);
}

static void refresh_limits(struct loop *loop)
{
	loop->context.limits = daemon_limits(loop->context.shared->daemon);
}

static void set_paused(struct connection *connection, bool is_paused)
{
	if (is_paused && !connection->is_paused)
		TAILQ_INSERT_TAIL(&connection->loop->paused, connection, in_paused);
	if (!is_paused && connection->is_paused)
		TAILQ_REMOVE(&connection->loop->paused, connection, in_paused);
	connection->is_paused = is_paused;
}

/* Opening and closing */

/* At [ingest] max_connections it tells the sender to retry instead, and returns false. */
static bool begin_session(struct connection *connection)
{
	static const char refusal[] = "RETRY too many connections (max_connections)\n";
	struct ingest_shared *shared = connection->loop->context.shared;
	size_t others = atomic_fetch_add(&shared->sessions, 1);

	if (others >= daemon_limits(shared->daemon).max_connections) {
		shared->sessions--;
		metric_add(METRIC_INGEST_REFUSED, 1);
		log_warn("%zu senders are connected (max_connections); another is told to retry",
			 others);
		transport_write(&connection->transport, refusal, sizeof(refusal) - 1);
		return false;
	}
	metric_add(METRIC_INGEST_CONNECTIONS, 1);
	session_init(&connection->session, &connection->loop->context);
	connection->phase = PHASE_SESSION;
	return true;
}

static void end_session(struct connection *connection)
{
	struct ingest_context *context = &connection->loop->context;

	if (connection->phase == PHASE_SESSION) {
		set_paused(connection, false);
		session_free(&connection->session);
		vec_free(&connection->unread);
		throttle_hold(&context->throttle, &connection->held_bytes, 0);
		context->shared->sessions--;
		metric_add(METRIC_INGEST_CONNECTIONS, -1);
	}
	connection->phase = PHASE_CLOSING;
}

static void free_connection(struct connection *connection)
{
	end_session(connection);
	free_event(connection->readable);
	free_event(connection->writable);
	free_event(connection->timer);
	transport_close(&connection->transport);
	connection->loop->connection_count--;
	free(connection);
}

static void close_connection(struct connection *connection)
{
	struct loop *loop = connection->loop;

	LIST_REMOVE(connection, in_loop);
	free_connection(connection);
	if (loop->is_stopping && LIST_EMPTY(&loop->connections))
		event_base_loopbreak(loop->base);
}

static int watch_event(struct connection *connection, struct event *event, bool is_wanted)
{
	struct timeval idle = { .tv_sec = (time_t)connection->loop->context.limits.idle_timeout_s };

	if (is_wanted == !!event_pending(event, EV_READ | EV_WRITE, NULL))
		return 0;
	return is_wanted ? event_add(event, &idle) : event_del(event);
}

/* Waits for exactly these of EV_READ and EV_WRITE. */
static int watch(struct connection *connection, int events)
{
	if (watch_event(connection, connection->readable, events & EV_READ) < 0)
		return -ENOMEM;
	return watch_event(connection, connection->writable, events & EV_WRITE);
}

static int set_timer(struct connection *connection, int seconds)
{
	return event_add(connection->timer, &(struct timeval){ .tv_sec = seconds });
}

static void close_gently(struct connection *connection)
{
	end_session(connection);
	if (!connection->transport.is_remote) {
		close_connection(connection);
		return;
	}
	transport_end_writing(&connection->transport);
	if (watch(connection, EV_READ) < 0 || set_timer(connection, REMOTE_LINGER_S) < 0)
		close_connection(connection);
}

/* A session's input and output */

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

/* Returns 1 if there may be more to read at once, 0 if not, or -ENOMEM. */
static int read_once(struct connection *connection)
{
	struct loop *loop = connection->loop;
	size_t kept = connection->unread.count, room = session_read_bytes(&connection->session);
	ssize_t got = transport_read(&connection->transport, loop->buffer + kept, room);

	if (got == 0)
		end_input(connection, loop->is_stopping ? SESSION_STOPPING : SESSION_CLOSED);
	if (got <= 0)
		return 0;
	metric_add(METRIC_INGEST_BYTES, got);
	if (kept)
		memcpy(loop->buffer, connection->unread.items, kept);
	if (feed(connection, loop->buffer, kept + (size_t)got) < 0)
		return -ENOMEM;
	return (size_t)got == room;
}

static int take_input(struct connection *connection)
{
	struct session *session = &connection->session;

	for (int i = 0; i < THROTTLE_READS && session_wants_input(session); i++) {
		int ret;

		if (session_must_wait(session)) {
			metric_add(METRIC_INGEST_PAUSES, 1);
			set_paused(connection, true);
			break;
		}
		if (connection->has_backlog)
			return feed(connection, connection->unread.items, connection->unread.count);
		ret = read_once(connection);
		if (ret <= 0)
			return ret;
	}
	return 0;
}

static void send_replies(struct connection *connection)
{
	struct writer *replies = &connection->session.replies;
	ssize_t sent;

	if (!replies->length)
		return;
	sent = transport_write(&connection->transport, replies->data, replies->length);
	if (sent == -EAGAIN)
		return;
	/* A sender that has gone takes no replies, but what it sent before still counts. */
	if (sent == 0 || (size_t)sent == replies->length) {
		writer_free(replies);
		return;
	}
	replies->length -= (size_t)sent;
	memmove(replies->data, replies->data + sent, replies->length);
}

/* Nothing announces that a read slot has expired, so paused connections are tried again soon. */
static int set_slot_timer(struct loop *loop)
{
	static const struct timeval stall = { .tv_usec = THROTTLE_STALL_MS * 1000L };

	if (TAILQ_EMPTY(&loop->paused) || event_pending(loop->slot_timer, EV_TIMEOUT, NULL))
		return 0;
	return event_add(loop->slot_timer, &stall);
}

static int await_next_step(struct connection *connection)
{
	const struct transport *transport = &connection->transport;
	bool reads = session_wants_input(&connection->session) && !connection->is_paused;
	bool writes = connection->session.replies.length > 0;

	if (connection->is_paused && set_slot_timer(connection->loop) < 0)
		return -ENOMEM;
	/* Unlike event_active(), a timer lets the loop look at the other sockets first. */
	if (reads && (connection->has_backlog || transport->has_input) &&
	    set_timer(connection, 0) < 0)
		return -ENOMEM;
	return watch(connection, (reads ? transport->read_waits_for : 0) |
					 (writes ? transport->write_waits_for : 0));
}

/* Takes input if there is some, sends what it can, and waits. It may close the connection. */
static void serve(struct connection *connection, bool is_readable)
{
	struct session *session = &connection->session;
	bool has_input = is_readable || connection->has_backlog || connection->transport.has_input;

	if (has_input && !connection->is_paused && take_input(connection) < 0) {
		close_connection(connection);
		return;
	}
	send_replies(connection);
	throttle_hold(&connection->loop->context.throttle, &connection->held_bytes,
		      connection->unread.capacity + session->replies.capacity);
	if (session_is_over(session) && !session->replies.length)
		close_gently(connection);
	else if (await_next_step(connection) < 0)
		close_connection(connection);
}

/* The socket has not been ready in @direction for idle_timeout. */
static void time_out(struct connection *connection, short direction)
{
	struct session *session = &connection->session;

	if (session->replies.length && direction == connection->transport.write_waits_for) {
		metric_add(METRIC_INGEST_TIMEOUTS, 1);
		close_connection(connection);
	} else if (!session_owes_replies(session)) {
		metric_add(METRIC_INGEST_TIMEOUTS, 1);
		end_input(connection, SESSION_IDLE);
		serve(connection, false);
	}
}

/* A connection's events */

static void continue_handshake(struct connection *connection)
{
	int ret = transport_handshake(&connection->transport);

	if (ret == -EAGAIN) {
		if (watch(connection, connection->transport.read_waits_for) < 0)
			close_connection(connection);
	} else if (ret == 0 && begin_session(connection)) {
		event_del(connection->timer);
		serve(connection, true);
	} else {
		close_gently(connection);
	}
}

static void on_socket(struct connection *connection, short direction, short what)
{
	refresh_limits(connection->loop);
	switch (connection->phase) {
	case PHASE_HANDSHAKE:
		continue_handshake(connection);
		break;
	case PHASE_SESSION:
		if (what & direction)
			serve(connection, direction == connection->transport.read_waits_for);
		else
			time_out(connection, direction);
		break;
	case PHASE_CLOSING:
		if (!transport_discard_input(&connection->transport))
			close_connection(connection);
	}
}

static void on_readable(evutil_socket_t fd UNUSED, short what, void *connection)
{
	on_socket(connection, EV_READ, what);
}

static void on_writable(evutil_socket_t fd UNUSED, short what, void *connection)
{
	on_socket(connection, EV_WRITE, what);
}

/* This is the first that the loop's own thread does for a connection. */
static void start_connection(struct connection *connection)
{
	LIST_INSERT_HEAD(&connection->loop->connections, connection, in_loop);
	connection->is_listed = true;
	if (connection->phase == PHASE_SESSION)
		serve(connection, true);
	else if (set_timer(connection, REMOTE_HANDSHAKE_S) < 0)
		close_connection(connection);
	else
		continue_handshake(connection);
}

static void on_timer(evutil_socket_t fd, short what, void *argument)
{
	struct connection *connection = argument;

	(void)fd, (void)what;
	refresh_limits(connection->loop);
	if (!connection->is_listed) {
		start_connection(connection);
	} else if (connection->phase == PHASE_SESSION) {
		serve(connection, false);
	} else {
		if (connection->phase == PHASE_HANDSHAKE)
			remote_refuse(SERVICE_INGEST, connection->transport.fd,
				      "the TLS handshake took too long");
		close_connection(connection);
	}
}

void loop_adopt(struct loop *loop, int fd, bool is_remote)
{
	struct connection *connection;
	struct transport transport;

	if (transport_open(&transport, loop->context.shared->daemon, fd, is_remote) < 0)
		return;
	connection = calloc(1, sizeof(*connection));
	if (!connection) {
		transport_close(&transport);
		return;
	}
	loop->connection_count++;
	connection->loop = loop;
	connection->transport = transport;
	connection->readable =
		event_new(loop->base, fd, EV_READ | EV_PERSIST, on_readable, connection);
	connection->writable =
		event_new(loop->base, fd, EV_WRITE | EV_PERSIST, on_writable, connection);
	connection->timer = evtimer_new(loop->base, on_timer, connection);
	if (connection->readable && connection->writable && connection->timer &&
	    (transport.ssl || begin_session(connection)))
		event_active(connection->timer, EV_TIMEOUT, 0);
	else
		free_connection(connection);
}

/* The loop's own events */

/* A connection is served once after all of its acks are back, so its replies share a write. */
void loop_take_completed(struct loop *loop)
{
	struct ack_list acks = STAILQ_HEAD_INITIALIZER(acks);

	ack_queue_take(&loop->context.completed, &acks);
	while (!STAILQ_EMPTY(&acks)) {
		struct session *session = session_receive(&loop->context, ack_list_pop(&acks));

		if (session)
			event_active(((struct connection *)session)->timer, EV_TIMEOUT, 0);
	}
}

/* The longest wait is served first. A connection that pauses again goes to the end. */
static void resume_paused(struct loop *loop)
{
	struct connection *last = TAILQ_LAST(&loop->paused, connection_queue);

	for (struct connection *at = TAILQ_FIRST(&loop->paused), *next; at; at = next) {
		next = at == last ? NULL : TAILQ_NEXT(at, in_paused);
		if (session_must_wait(&at->session))
			continue;
		set_paused(at, false);
		serve(at, true);
	}
}

static void on_wake(evutil_socket_t fd, short what, void *argument)
{
	struct loop *loop = argument;

	(void)fd, (void)what;
	loop->is_probed = false;
	refresh_limits(loop);
	loop_take_completed(loop);
	resume_paused(loop);
	/* Without the memory for this, the next flush still wakes the loop. */
	set_slot_timer(loop);
}

/* After a shutdown of the reading half, what was sent before is still read, and then the end. */
static void on_stop(evutil_socket_t fd, short what, void *argument)
{
	struct loop *loop = argument;
	struct connection *connection;

	(void)fd, (void)what;
	loop->is_stopping = true;
	LIST_FOREACH (connection, &loop->connections, in_loop)
		shutdown(connection->transport.fd, SHUT_RD);
	if (LIST_EMPTY(&loop->connections) ||
	    event_base_loopexit(loop->base, &(struct timeval){ .tv_sec = STOP_GRACE_S }) < 0)
		event_base_loopbreak(loop->base);
}

static void *run_loop(void *argument)
{
	struct loop *loop = argument;

	/* Senders would wait for ever on a loop that has ended. A restart loses nothing. */
	if (event_base_loop(loop->base, EVLOOP_NO_EXIT_ON_EMPTY) < 0) {
		log_error("an event loop has failed; aborting");
		abort();
	}
	for (struct connection *at = LIST_FIRST(&loop->connections), *next; at; at = next) {
		next = LIST_NEXT(at, in_loop);
		close_connection(at);
	}
	return NULL;
}

int loop_new(struct ingest_shared *shared, struct loop **out, struct diag *diag)
{
	struct loop *loop = calloc(1, sizeof(*loop));

	if (!loop)
		return diag_nomem(diag);
	loop->context.shared = shared;
	loop->context.throttle.limits = &loop->context.limits;
	loop->context.throttle.held_bytes = &shared->held_bytes;
	TAILQ_INIT(&loop->paused);
	loop->base = event_base_new();
	if (loop->base) {
		loop->wake = event_new(loop->base, -1, 0, on_wake, loop);
		loop->slot_timer = evtimer_new(loop->base, on_wake, loop);
		loop->stop = event_new(loop->base, -1, 0, on_stop, loop);
	}
	ack_queue_init(&loop->context.completed, loop->wake);
	if (!loop->wake || !loop->slot_timer || !loop->stop) {
		loop_free(loop);
		return diag_nomem(diag);
	}
	*out = loop;
	return 0;
}

struct ack_queue *loop_ack_queue(struct loop *loop)
{
	return &loop->context.completed;
}

int loop_start(struct loop *loop, struct diag *diag)
{
	return thread_start(&loop->thread, "ingest", run_loop, loop, diag);
}

size_t loop_connections(const struct loop *loop)
{
	return loop->connection_count;
}

bool loop_probe(struct loop *loop)
{
	bool has_run = !atomic_exchange(&loop->is_probed, true);

	ack_queue_wake(&loop->context.completed);
	return has_run;
}

void loop_stop(struct loop *loop)
{
	event_active(loop->stop, 0, 0);
}

void loop_join(struct loop *loop)
{
	thread_join(&loop->thread);
}

void loop_free(struct loop *loop)
{
	if (!loop)
		return;
	/* These acks have outlived their connections, and are only counted and freed. */
	loop_take_completed(loop);
	free_event(loop->wake);
	free_event(loop->slot_timer);
	free_event(loop->stop);
	if (loop->base)
		event_base_free(loop->base);
	free(loop);
}
