#include "daemon/http/server.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <event2/listener.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <semaphore.h>

#include "base/clock.h"
#include "base/log.h"
#include "daemon/metrics.h"
#include "daemon/remote.h"

enum {
	/* evhttp refuses a longer head or body by itself. http.c has lower limits, and says why. */
	MAX_READ_BYTES = 64 << 10,
	/* Lets an export render its next piece while the client reads the last. */
	SEND_BUFFER_BYTES = 1 << 20,
};

static const struct timeval check_period = { .tv_usec = 200 * 1000L };

#define BUSY_BODY "{\"error\":\"too many connections (max_connections); try again later\"}\n"

/* It belongs to the loop. The request's thread writes only `piece`, `is_handled` and `is_whole`,
 * and then activates `wakeup`. The loop answers a piece by posting `sent`. */
struct connection {
	TAILQ_ENTRY(connection) link;
	struct server *server;
	struct bufferevent *stream; /* our reference keeps the socket open */
	SSL *ssl;		    /* owned by the stream; or NULL */
	int fd;
	int64_t accepted_ms;
	bool is_admitted; /* by remote.h */
	struct event *wakeup, *stop_reading;

	struct evhttp_request *request; /* NULL until it is whole */
	pthread_t thread;
	struct reply_piece piece;
	sem_t sent;
	bool has_head, is_sending, is_closed;
	bool is_handled, is_whole, is_joined;
};

struct server {
	struct server_options options;
	struct evhttp *evhttp;
	struct event *check;
	TAILQ_HEAD(, connection) connections; /* oldest first */
	uint64_t connection_count, request_count;
	bool is_stopping;
};

static struct query_config current_limits(const struct server *server)
{
	struct config config;

	daemon_config(server->options.daemon, &config);
	return config.query;
}

static void on_stop_reading(evutil_socket_t fd UNUSED, short what UNUSED, void *stream)
{
	bufferevent_disable(stream, EV_READ);
}

/* Just after it adds output, evhttp turns reading on. The event undoes that before the next poll.
 * Output without a request may be "100 Continue", after which the body must be read. */
static void on_output(struct evbuffer *output, const struct evbuffer_cb_info *change,
		      void *argument)
{
	struct connection *connection = argument;

	if (change->n_added)
		event_active(connection->stop_reading, 0, 0);
	else if (!connection->request && !evbuffer_get_length(output))
		bufferevent_enable(connection->stream, EV_READ);
}

static void connection_free(struct connection *connection)
{
	struct server *server = connection->server;

	if (connection->is_admitted) {
		/* Closing with unread data would reset the connection and lose the reply's end. */
		recv(connection->fd, NULL, INT_MAX, MSG_TRUNC);
		remote_release(server->options.daemon, SERVICE_QUERY);
	}
	TAILQ_REMOVE(&server->connections, connection, link);
	server->connection_count--;
	server->request_count -= connection->request != NULL;
	metric_add(METRIC_HTTP_CONNECTIONS, -1);
	evbuffer_remove_cb(bufferevent_get_output(connection->stream), on_output, connection);
	event_free(connection->stop_reading);
	event_free(connection->wakeup);
	bufferevent_decref(connection->stream);
	sem_destroy(&connection->sent);
	free(connection);
}

/* The request's thread */

static void *run_request(void *argument)
{
	struct connection *connection = argument;
	const struct server_options *options = &connection->server->options;

	connection->is_whole =
		options->handle(options->context, options->kind, connection, connection->request);
	connection->is_handled = true;
	event_active(connection->wakeup, 0, 0);
	return NULL;
}

void connection_send(struct connection *connection, const struct reply_piece *piece)
{
	connection->piece = *piece;
	event_active(connection->wakeup, 0, 0);
}

int connection_wait(struct connection *connection, int timeout_ms)
{
	struct timespec deadline;

	/* A step of this clock only changes when the caller hears -EAGAIN. */
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline = clock_timespec(deadline.tv_sec * 1000000 + deadline.tv_nsec / 1000 +
				  timeout_ms * 1000L);
	if (timeout_ms < 0)
		TEMP_FAILURE_RETRY(sem_wait(&connection->sent));
	else if (sem_timedwait(&connection->sent, &deadline) < 0)
		return -EAGAIN;
	/* The loop clears the length of a piece that it has sent. */
	return connection->piece.length ? -EPIPE : 0;
}

bool connection_is_abandoned(const struct connection *connection)
{
	return poll(&(struct pollfd){ .fd = connection->fd }, 1, 0) > 0;
}

/* Replies, in the loop */

static void end_piece(struct connection *connection)
{
	connection->is_sending = false;
	sem_post(&connection->sent);
}

static void on_piece_sent(struct evhttp_connection *evhttp UNUSED, void *argument)
{
	struct connection *connection = argument;

	if (!connection->is_sending)
		return;
	connection->piece.length = 0;
	end_piece(connection);
}

static void send_piece(struct connection *connection)
{
	const struct reply_piece *piece = &connection->piece;
	struct evbuffer *chunk = evbuffer_new();

	if (!connection->has_head && !connection->is_closed)
		evhttp_send_reply_start(connection->request, piece->status, piece->reason);
	connection->has_head = true;
	connection->is_sending =
		chunk && piece->length && !connection->is_closed &&
		evbuffer_add_reference(chunk, piece->data, piece->length, NULL, NULL) == 0;
	if (connection->is_sending)
		evhttp_send_reply_chunk_with_cb(connection->request, chunk, on_piece_sent,
						connection);
	else
		end_piece(connection);
	if (chunk)
		evbuffer_free(chunk);
}

/* evhttp closes the connection: after the reply, or because the client has left or stalls. */
static void on_close(struct evhttp_connection *evhttp UNUSED, void *argument)
{
	struct connection *connection = argument;

	connection->is_closed = true;
	if (connection->is_sending)
		end_piece(connection);
	if (!connection->is_joined)
		return;
	if (connection->ssl && connection->is_whole) {
		SSL_shutdown(connection->ssl);
		ERR_clear_error();
	}
	connection_free(connection);
}

static void end_reply(struct connection *connection)
{
	struct evhttp_request *request = connection->request;

	pthread_join(connection->thread, NULL);
	connection->is_joined = true;
	if (connection->is_closed) {
		evhttp_send_reply_end(request); /* which now only frees it */
		connection_free(connection);
	} else if (connection->is_whole) {
		evhttp_send_reply_end(request);
	} else {
		evhttp_connection_free(evhttp_request_get_connection(request));
	}
}

static void refuse_request(struct evhttp_request *request)
{
	struct evkeyvalq *headers = evhttp_request_get_output_headers(request);

	metric_add(METRIC_HTTP_REFUSED, 1);
	evhttp_add_header(headers, "Connection", "close");
	evhttp_add_header(headers, "Content-Type", "application/json");
	evhttp_add_header(headers, "Retry-After", "1");
	evbuffer_add(evhttp_request_get_output_buffer(request), BUSY_BODY, strlen(BUSY_BODY));
	evhttp_send_reply(request, HTTP_SERVUNAVAIL, NULL, NULL);
}

static void on_request(struct evhttp_request *request, void *argument)
{
	struct evhttp_connection *evhttp = evhttp_request_get_connection(request);
	struct evkeyvalq *input = evhttp_request_get_input_headers(request);
	struct server *server = argument;
	struct query_config limits = current_limits(server);
	struct connection *connection;

	/* If HTTP/1.0 asked for keep-alive, evhttp would give a streamed body the length 0. */
	while (evhttp_remove_header(input, "Connection") == 0)
		;
	TAILQ_FOREACH (connection, &server->connections, link)
		if (connection->stream == evhttp_connection_get_bufferevent(evhttp))
			break;
	if (!connection || server->request_count >= limits.max_connections) {
		refuse_request(request);
		return;
	}
	connection->request = request;
	if (pthread_create(&connection->thread, NULL, run_request, connection) != 0) {
		connection->request = NULL;
		refuse_request(request);
		return;
	}
	server->request_count++;
	evhttp_connection_set_timeout(evhttp, (int)limits.timeout_s);
	evhttp_connection_set_closecb(evhttp, on_close, connection);
}

/* Connections that have no request yet */

/* If evhttp still has the connection, the event makes it let go. */
static void drop(struct connection *connection)
{
	bufferevent_trigger_event(connection->stream, BEV_EVENT_READING | BEV_EVENT_TIMEOUT, 0);
	connection_free(connection);
}

static bool has_ended(const struct connection *connection)
{
	bufferevent_event_cb evhttp_callback;
	short enabled = bufferevent_get_enabled(connection->stream);
	bool has_output = evbuffer_get_length(bufferevent_get_output(connection->stream));

	/* When evhttp frees the stream, which our reference outlasts, its callbacks are cleared. */
	bufferevent_getcb(connection->stream, NULL, NULL, &evhttp_callback, NULL);
	return !evhttp_callback || (!(enabled & EV_READ) && !(enabled & EV_WRITE && has_output));
}

static void drop_ended_and_late(struct server *server)
{
	int64_t now_ms = clock_ms(), timeout_ms = (int64_t)current_limits(server).timeout_s * 1000;

	for (struct connection *next, *each = TAILQ_FIRST(&server->connections); each;
	     each = next) {
		int64_t age_ms = now_ms - each->accepted_ms;

		next = TAILQ_NEXT(each, link);
		if (each->request || each->fd < 0)
			continue;
		if (has_ended(each)) {
			drop(each);
		} else if (!each->ssl || SSL_is_init_finished(each->ssl)) {
			if (age_ms >= timeout_ms)
				drop(each);
		} else if (age_ms >= REMOTE_HANDSHAKE_S * 1000L) {
			remote_refuse(SERVICE_QUERY, each->fd, "the TLS handshake took too long");
			drop(each);
		}
	}
}

static void on_check(evutil_socket_t fd, short what, void *argument)
{
	struct server *server = argument;

	(void)fd, (void)what;
	drop_ended_and_late(server);
	if (server->connection_count > server->request_count)
		evtimer_add(server->check, &check_period);
}

/* Drops the connection that has been longest without a whole request, which may be the newest.
 * Without a request evhttp cannot reply, so the client is told on the socket itself. */
static void make_room(struct server *server)
{
	static const char refusal[] = "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\n"
				      "Content-Type: application/json\r\nRetry-After: 1\r\n"
				      "Content-Length: 68\r\n\r\n" BUSY_BODY;
	uint64_t limit = current_limits(server).max_connections, count = 0;
	struct connection *each, *oldest = NULL;

	static_assert(sizeof(BUSY_BODY) - 1 == 68, "the length is in the header");
	if (server->connection_count <= limit)
		return;
	TAILQ_FOREACH (each, &server->connections, link) {
		if (each->fd < 0 || (!each->request && has_ended(each)))
			continue;
		count++;
		if (!oldest && !each->request)
			oldest = each;
	}
	if (count <= limit || !oldest)
		return;
	metric_add(METRIC_HTTP_REFUSED, 1);
	send(oldest->fd, refusal, sizeof(refusal) - 1, MSG_NOSIGNAL);
	drop(oldest);
}

/* By now evhttp has given the stream its socket. On the port, remote.h sets the limit, so that
 * strangers cannot push out clients that are still in their handshake. */
static void admit(struct connection *connection)
{
	struct server *server = connection->server;

	connection->fd = bufferevent_getfd(connection->stream);
	if (!evtimer_pending(server->check, NULL))
		evtimer_add(server->check, &check_period);
	if (connection->fd < 0 || server->is_stopping) {
		drop(connection);
		return;
	}
	if (server->options.kind != SERVER_QUERY_PORT) {
		setsockopt(connection->fd, SOL_SOCKET, SO_SNDBUF, &(int){ SEND_BUFFER_BYTES },
			   sizeof(int));
		make_room(server);
		return;
	}
	connection->is_admitted =
		remote_admit(server->options.daemon, SERVICE_QUERY, connection->fd) == 0;
	if (!connection->is_admitted)
		drop(connection);
}

static void on_wakeup(evutil_socket_t fd, short what, void *argument)
{
	struct connection *connection = argument;

	(void)fd, (void)what;
	if (!connection->request)
		admit(connection);
	else if (connection->is_handled)
		end_reply(connection);
	else
		send_piece(connection);
}

static struct bufferevent *new_stream(const struct server_options *options, SSL **ssl)
{
	if (options->kind == SERVER_QUERY_PORT &&
	    remote_tls_new(options->daemon, SERVICE_QUERY, -1, ssl) < 0)
		return NULL;
	if (!*ssl)
		return bufferevent_socket_new(options->base, -1, BEV_OPT_CLOSE_ON_FREE);
	/* libevent 2.1 overlooks input that was read ahead, and takes a partial write for a whole.
	 */
	SSL_set_read_ahead(*ssl, 0);
	SSL_clear_mode(*ssl, SSL_MODE_ENABLE_PARTIAL_WRITE);
	return bufferevent_openssl_socket_new(options->base, -1, *ssl, BUFFEREVENT_SSL_ACCEPTING,
					      BEV_OPT_CLOSE_ON_FREE);
}

/* After NULL evhttp uses a plain bufferevent of its own, whose request on_request() refuses. */
static struct bufferevent *on_accept(struct event_base *base, void *argument)
{
	struct connection *connection = malloc(sizeof(*connection));
	struct server *server = argument;

	if (!connection)
		return NULL;
	*connection = (struct connection){ .server = server, .fd = -1, .accepted_ms = clock_ms() };
	connection->stream = new_stream(&server->options, &connection->ssl);
	connection->wakeup = evtimer_new(base, on_wakeup, connection);
	connection->stop_reading = evtimer_new(base, on_stop_reading, connection->stream);
	if (!connection->stream || !connection->wakeup || !connection->stop_reading ||
	    !evbuffer_add_cb(bufferevent_get_output(connection->stream), on_output, connection))
		goto out;
	/* libevent then fills one buffer at a time. Otherwise it may meet the end of TLS's input
	 * with the second, and report that before the request in the first. */
	if (connection->ssl)
		bufferevent_set_max_single_read(connection->stream, 1);
	sem_init(&connection->sent, 0, 0);
	bufferevent_incref(connection->stream);
	bufferevent_setwatermark(connection->stream, EV_READ, 0, 2L * MAX_READ_BYTES);
	bufferevent_set_max_single_write(connection->stream, SEND_BUFFER_BYTES);
	TAILQ_INSERT_TAIL(&server->connections, connection, link);
	server->connection_count++;
	metric_add(METRIC_HTTP_CONNECTIONS, 1);
	event_active(connection->wakeup, 0, 0);
	return connection->stream;
out:
	if (connection->stop_reading)
		event_free(connection->stop_reading);
	if (connection->wakeup)
		event_free(connection->wakeup);
	if (connection->stream)
		bufferevent_free(connection->stream);
	free(connection);
	return NULL;
}

static void resume_accepting(evutil_socket_t fd, short what, void *listener)
{
	(void)fd, (void)what;
	evconnlistener_enable(listener);
}

/* Out of descriptors, a listener would spin. */
static void pause_accepting(struct evconnlistener *listener, void *argument UNUSED)
{
	struct diag diag;

	diag_set_errno(&diag, "cannot accept an HTTP connection");
	log_warn("%s", diag.text);
	if (event_base_once(evconnlistener_get_base(listener), -1, EV_TIMEOUT, resume_accepting,
			    listener, &check_period) == 0)
		evconnlistener_disable(listener);
}

/* Starting and stopping */

int server_new(const struct server_options *options, int listener, struct server **out)
{
	struct server *server = calloc(1, sizeof(*server));
	struct evconnlistener *acceptor;

	*out = server;
	if (!server)
		return -ENOMEM;
	server->options = *options;
	TAILQ_INIT(&server->connections);
	server->check = evtimer_new(options->base, on_check, server);
	server->evhttp = evhttp_new(options->base);
	if (!server->check || !server->evhttp)
		return -ENOMEM;
	evhttp_set_max_headers_size(server->evhttp, MAX_READ_BYTES);
	evhttp_set_max_body_size(server->evhttp, MAX_READ_BYTES);
	evhttp_set_allowed_methods(server->evhttp, UINT16_MAX);
	evhttp_set_bevcb(server->evhttp, on_accept, server);
	evhttp_set_gencb(server->evhttp, on_request, server);
	acceptor =
		evconnlistener_new(options->base, NULL, NULL, LEV_OPT_CLOSE_ON_EXEC, 0, listener);
	if (!acceptor)
		return -ENOMEM;
	evconnlistener_set_error_cb(acceptor, pause_accepting);
	if (evhttp_bind_listener(server->evhttp, acceptor))
		return 0;
	evconnlistener_free(acceptor);
	return -ENOMEM;
}

void server_hang_up(struct server *server)
{
	if (!server)
		return;
	server->is_stopping = true;
	for (struct connection *next, *each = TAILQ_FIRST(&server->connections); each;
	     each = next) {
		next = TAILQ_NEXT(each, link);
		if (each->request)
			shutdown(each->fd, SHUT_RDWR);
		else
			drop(each);
	}
}

void server_drain(struct server *server)
{
	while (server && server->connection_count)
		event_base_loop(server->options.base, EVLOOP_ONCE);
}

void server_free(struct server *server)
{
	if (!server)
		return;
	server_hang_up(server);
	if (server->evhttp)
		evhttp_free(server->evhttp);
	if (server->check)
		event_free(server->check);
	free(server);
}
