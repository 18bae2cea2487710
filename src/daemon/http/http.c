#include "daemon/http/http.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/http_struct.h>
#include <event2/listener.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdatomic.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/address.h"
#include "base/log.h"
#include "base/thread.h"
#include "daemon/files/analysis_cache.h"
#include "daemon/http/routes.h"
#include "daemon/metrics.h"

enum {
	MAX_HEAD_BYTES = 32 << 10,
	/* No route reads a body, but some clients send a small one with every POST. */
	MAX_BODY_BYTES = 4 << 10,
	/* Lets an export render its next piece while the client reads the last. */
	SEND_BUFFER_BYTES = 1 << 20,
	/* A thread of ingest then gets three times the share of one of ours. */
	REQUEST_NICENESS = 5,
	ACCEPT_PAUSE_US = 100 * 1000,
	CACHE_IDLE_S = 3600,
	CACHE_TRIM_PERIOD_S = 60,
};

/* Belongs to the event loop, except that its thread alone uses the socket while it runs. */
struct connection {
	TAILQ_ENTRY(connection) link;
	struct server *server;
	struct bufferevent *stream;
	struct evhttp_connection *evhttp; /* NULL until adopt() */
	struct event *wakeup;		/* for adopt(), then the deadline, then the thread's end */
	struct evhttp_request *request; /* set while there is a thread */
	pthread_t thread;
};

/* One socket. Each has its own limit, so that readers cannot lock the owner out. */
struct server {
	struct http *http;
	bool is_admin;
	struct evhttp *evhttp;
	TAILQ_HEAD(, connection) connections; /* oldest first */
	uint64_t connection_count;
};

struct http {
	struct daemon *daemon;
	struct event_base *base;
	struct event *stop, *trim;
	struct server query, admin;
	struct thread loop;
	sem_t turns;		    /* of the heavy requests that may compute at once */
	atomic_uint heavy_requests; /* waiting, computing or sending */
};

static struct query_config current_limits(const struct http *http)
{
	struct config config;

	daemon_config(http->daemon, &config);
	return config.query;
}

/* A request's thread */

static int await_turn(struct http *http, struct reply *reply, struct diag *diag)
{
	TEMP_FAILURE_RETRY(sem_wait(&http->turns));
	reply->turn = &http->turns;
	reply->is_broken = reply_is_abandoned(reply);
	return reply->is_broken ? diag_fail(diag, -EPIPE, "the client has left") : 0;
}

static int run_heavy(struct http *http, const struct route *route, struct exchange *exchange,
		     struct diag *diag)
{
	uint64_t limit = current_limits(http).max_exports;
	unsigned others = http->heavy_requests++;
	int ret;

	metric_add(METRIC_EXPORTS_OPEN, 1);
	if (others >= limit)
		ret = diag_fail(diag, -EBUSY,
				"%" PRIu64 " exports are under way (max_exports); try again later",
				limit);
	else
		ret = await_turn(http, &exchange->reply, diag);
	if (ret == 0)
		ret = route->handle(exchange, diag);
	/* Requests that overlap use different malloc arenas, and each would keep its peak. */
	if ((--http->heavy_requests || others) && others < limit)
		malloc_trim(0);
	metric_add(METRIC_EXPORTS_OPEN, -1);
	return ret;
}

static const char *method_name(const struct evhttp_request *request)
{
	enum evhttp_cmd_type method = evhttp_request_get_command(request);

	if (method == EVHTTP_REQ_GET || method == EVHTTP_REQ_HEAD)
		return "GET";
	return method == EVHTTP_REQ_POST ? "POST" : "";
}

static const char *header_of(struct evhttp_request *request, const char *name)
{
	return evhttp_find_header(evhttp_request_get_input_headers(request), name);
}

/* A web page can point its own name at a loopback port, and then read from it. The name shows. */
static bool is_misdirected(const struct connection *connection, const struct config *config)
{
	const char *host = header_of(connection->request, "Host");
	struct address address;
	struct ucred peer;
	struct diag diag;

	if (!*config->remote.query || *config->remote.certificate || !host)
		return false;
	/* What came through that port was relayed by this process. */
	if (getsockopt(bufferevent_getfd(connection->stream), SOL_SOCKET, SO_PEERCRED, &peer,
		       &(socklen_t){ sizeof(peer) }) == 0 &&
	    peer.pid != getpid())
		return false;
	return address_parse(host, 0, &address, &diag) < 0 ||
	       (!address_is_numeric(address.host) && strcasecmp(address.host, "localhost") != 0);
}

static int dispatch(const struct connection *connection, struct exchange *exchange,
		    struct diag *diag)
{
	const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(connection->request);
	const struct server *server = connection->server;
	const struct route *route;
	int ret = request_parse(&exchange->request, evhttp_uri_get_path(uri),
				evhttp_uri_get_query(uri), diag);

	if (is_misdirected(connection, &exchange->daemon->initial))
		ret = diag_fail(diag, -EINVAL,
				"without TLS, the host must be localhost or an address");
	if (ret == 0)
		ret = routes_find(exchange, method_name(connection->request), server->is_admin,
				  &route, diag);
	if (ret != 0)
		return ret;
	if (!(route->flags & ROUTE_HEAVY))
		return route->handle(exchange, diag);
	/* On Linux this is the thread's own priority, and the threads that it starts inherit it. */
	setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + REQUEST_NICENESS);
	return run_heavy(server->http, route, exchange, diag);
}

static void account(const struct connection *connection, const struct reply *reply, int error,
		    const struct diag *diag)
{
	const char *target = evhttp_request_get_uri(connection->request);

	if (error == 0)
		return;
	metric_add(METRIC_HTTP_FAILED, 1);
	/* With no status of its own, a failed reply was cut short. */
	if (!reply->is_broken && (!reply->status || reply->status >= 500))
		log_warn("request for %.200s failed: %s", target, diag->text);
	else
		log_debug("request for %.200s failed: %s", target, diag->text);
}

static void *serve(void *argument)
{
	struct connection *connection = argument;
	struct evhttp_request *request = connection->request;
	struct http *http = connection->server->http;
	struct exchange exchange = {
		.daemon = http->daemon,
		.reply = { .fd = bufferevent_getfd(connection->stream),
			   .timeout_ms = (int)current_limits(http).timeout_s * 1000,
			   .can_chunk = request->minor > 0,
			   .takes_zstd =
				   request_accepts(header_of(request, "Accept-Encoding"), "zstd"),
			   .omits_body = evhttp_request_get_command(request) == EVHTTP_REQ_HEAD },
	};
	struct diag diag;
	int ret;

	setsockopt(exchange.reply.fd, SOL_SOCKET, SO_SNDBUF, &(int){ SEND_BUFFER_BYTES },
		   sizeof(int));
	metric_add(METRIC_HTTP_REQUESTS, 1);
	ret = reply_finish(&exchange.reply, dispatch(connection, &exchange, &diag), &diag);
	account(connection, &exchange.reply, ret, &diag);
	request_free(&exchange.request);
	event_active(connection->wakeup, 0, 0);
	return NULL;
}

/* The event loop */

static void forget(struct evhttp_connection *evhttp, void *argument)
{
	struct connection *connection = argument;

	(void)evhttp;
	TAILQ_REMOVE(&connection->server->connections, connection, link);
	connection->server->connection_count--;
	metric_add(METRIC_HTTP_CONNECTIONS, -1);
	event_free(connection->wakeup);
	bufferevent_decref(connection->stream);
	free(connection);
}

static void close_connection(struct connection *connection)
{
	if (connection->request)
		pthread_join(connection->thread, NULL);
	if (connection->evhttp)
		evhttp_connection_free(connection->evhttp); /* calls forget() */
	else
		forget(NULL, connection);
}

/* Answers from the event loop. So short a reply fits into any socket's buffer. */
static void refuse(struct connection *connection, const char *cause)
{
	struct reply reply = { .fd = bufferevent_getfd(connection->stream) };
	struct diag diag;

	metric_add(METRIC_HTTP_REFUSED, 1);
	reply_finish(&reply, diag_fail(&diag, -EBUSY, "%s; try again later", cause), &diag);
}

/* evhttp 2.1 has no hook for the requests that it refuses itself, with a page of HTML. But it
 * writes nothing else here except "100 Continue", so answer first and let its write fail. */
static void on_output(struct evbuffer *output, const struct evbuffer_cb_info *change, void *stream)
{
	static const struct {
		int status;
		const char *mark, *cause;
	} refusals[] = {
		{ 400, " 400 ", "the request is not HTTP, or its headers take more than 32 KiB" },
		{ 413, " 413 ",
		  "no route reads a body; traces and binaries go to ingest.sock, see lbrd-protocol(7)" },
		{ 417, " 417 ", "only 100-continue can be expected" },
	};

	for (size_t i = 0; change->n_added && i < ARRAY_SIZE(refusals); i++) {
		struct reply reply = { .fd = bufferevent_getfd(stream),
				       .status = refusals[i].status };
		const char *mark = refusals[i].mark;
		struct diag diag;

		if (evbuffer_search(output, mark, strlen(mark), NULL).pos < 0)
			continue;
		metric_add(METRIC_HTTP_FAILED, 1);
		reply_finish(&reply, diag_fail(&diag, -EINVAL, "%s", refusals[i].cause), &diag);
		shutdown(reply.fd, SHUT_WR);
		evbuffer_remove_cb(output, on_output, stream);
		return;
	}
}

/* Drops the connection that has been longest without a whole request, which may be the newest. */
static void make_room(struct server *server)
{
	struct connection *connection;

	TAILQ_FOREACH (connection, &server->connections, link) {
		if (connection->evhttp && !connection->request) {
			refuse(connection, "too many connections (max_connections)");
			close_connection(connection);
			return;
		}
	}
}

/* evhttp 2.1 announces neither a new connection nor the end of an idle one. But once it has taken
 * our bufferevent, the argument of that one's callbacks is the connection. */
static void adopt(struct connection *connection)
{
	struct server *server = connection->server;
	struct query_config limits = current_limits(server->http);
	struct timeval deadline = { .tv_sec = (time_t)limits.timeout_s };
	void *evhttp;

	bufferevent_getcb(connection->stream, NULL, NULL, NULL, &evhttp);
	connection->evhttp = evhttp;
	if (evhttp)
		evhttp_connection_set_closecb(evhttp, forget, connection);
	if (!evhttp || evtimer_add(connection->wakeup, &deadline) < 0 ||
	    !evbuffer_add_cb(bufferevent_get_output(connection->stream), on_output,
			     connection->stream))
		close_connection(connection);
	else if (server->connection_count > limits.max_connections)
		make_room(server);
}

static void on_wakeup(evutil_socket_t fd, short what, void *argument)
{
	struct connection *connection = argument;

	(void)fd;
	(void)what;
	if (connection->evhttp)
		close_connection(connection);
	else
		adopt(connection);
}

/* After NULL evhttp uses a bufferevent of its own, and on_request() turns that away. */
static struct bufferevent *on_accept(struct event_base *base, void *argument)
{
	struct connection *connection = calloc(1, sizeof(*connection));
	struct server *server = argument;

	if (connection)
		connection->wakeup = evtimer_new(base, on_wakeup, connection);
	if (connection && connection->wakeup)
		connection->stream = bufferevent_socket_new(base, -1, 0);
	if (!connection || !connection->stream) {
		if (connection && connection->wakeup)
			event_free(connection->wakeup);
		free(connection);
		return NULL;
	}
	connection->server = server;
	TAILQ_INSERT_TAIL(&server->connections, connection, link);
	server->connection_count++;
	metric_add(METRIC_HTTP_CONNECTIONS, 1);
	bufferevent_incref(connection->stream);
	event_active(connection->wakeup, 0, 0);
	return connection->stream;
}

static void on_request(struct evhttp_request *request, void *argument)
{
	struct server *server = argument;
	struct connection *connection;

	TAILQ_FOREACH (connection, &server->connections, link)
		if (connection->evhttp == evhttp_request_get_connection(request))
			break;
	if (!connection) {
		evhttp_send_error(request, HTTP_SERVUNAVAIL, NULL);
		return;
	}
	bufferevent_disable(connection->stream, EV_READ | EV_WRITE);
	evtimer_del(connection->wakeup);
	connection->request = request;
	if (pthread_create(&connection->thread, NULL, serve, connection) != 0) {
		connection->request = NULL;
		refuse(connection, "no thread can be started");
		event_active(connection->wakeup, 0, 0);
	}
}

/* Out of descriptors, a listener would spin. No request's thread waits for this loop. */
static void on_accept_error(struct evconnlistener *listener, void *argument)
{
	struct diag diag;

	(void)listener;
	(void)argument;
	diag_set_errno(&diag, "cannot accept an HTTP connection");
	log_warn("%s", diag.text);
	usleep(ACCEPT_PAUSE_US);
}

static void on_stop(evutil_socket_t fd, short what, void *base)
{
	(void)fd;
	(void)what;
	event_base_loopbreak(base);
}

static void on_trim(evutil_socket_t fd, short what, void *cache)
{
	(void)fd;
	(void)what;
	analysis_cache_trim(cache, CACHE_IDLE_S);
}

static void *run_loop(void *base)
{
	event_base_dispatch(base);
	return NULL;
}

/* Starting and stopping */

static int server_start(struct server *server, struct http *http, enum endpoint endpoint)
{
	struct evconnlistener *listener;

	server->http = http;
	server->is_admin = endpoint == ENDPOINT_ADMIN;
	TAILQ_INIT(&server->connections);
	server->evhttp = evhttp_new(http->base);
	if (!server->evhttp)
		return -ENOMEM;
	evhttp_set_max_headers_size(server->evhttp, MAX_HEAD_BYTES);
	evhttp_set_max_body_size(server->evhttp, MAX_BODY_BYTES);
	evhttp_set_allowed_methods(server->evhttp, UINT16_MAX);
	evhttp_set_bevcb(server->evhttp, on_accept, server);
	evhttp_set_gencb(server->evhttp, on_request, server);
	listener = evconnlistener_new(http->base, NULL, NULL, LEV_OPT_CLOSE_ON_EXEC, 0,
				      http->daemon->listeners[endpoint]);
	if (!listener)
		return -ENOMEM;
	evconnlistener_set_error_cb(listener, on_accept_error);
	if (evhttp_bind_listener(server->evhttp, listener))
		return 0;
	evconnlistener_free(listener);
	return -ENOMEM;
}

static void server_hang_up(struct server *server)
{
	struct connection *connection;

	TAILQ_FOREACH (connection, &server->connections, link)
		shutdown(bufferevent_getfd(connection->stream), SHUT_RDWR);
}

static void server_free(struct server *server)
{
	for (struct connection *next, *each = TAILQ_FIRST(&server->connections); each;
	     each = next) {
		next = TAILQ_NEXT(each, link);
		close_connection(each);
	}
	if (server->evhttp)
		evhttp_free(server->evhttp);
}

int http_start(struct daemon *daemon, struct diag *diag)
{
	struct http *http = calloc(1, sizeof(*http));

	if (!http)
		return diag_nomem(diag);
	daemon->http = http;
	http->daemon = daemon;
	sem_init(&http->turns, 0, (unsigned)daemon->initial.query.workers);
	http->base = event_base_new();
	if (!http->base)
		return diag_nomem(diag);
	http->stop = evtimer_new(http->base, on_stop, http->base);
	http->trim = event_new(http->base, -1, EV_PERSIST, on_trim, daemon->cache);
	if (!http->stop || !http->trim ||
	    event_add(http->trim, &(struct timeval){ .tv_sec = CACHE_TRIM_PERIOD_S }) < 0 ||
	    server_start(&http->query, http, ENDPOINT_QUERY) < 0 ||
	    server_start(&http->admin, http, ENDPOINT_ADMIN) < 0)
		return diag_nomem(diag);
	return thread_start(&http->loop, "http", run_loop, http->base, diag);
}

void http_stop(struct daemon *daemon)
{
	struct http *http = daemon->http;

	if (!http)
		return;
	if (http->stop)
		event_active(http->stop, 0, 0);
	thread_join(&http->loop);
	server_hang_up(&http->query);
	server_hang_up(&http->admin);
	server_free(&http->query);
	server_free(&http->admin);
	if (http->trim)
		event_free(http->trim);
	if (http->stop)
		event_free(http->stop);
	if (http->base)
		event_base_free(http->base);
	sem_destroy(&http->turns);
	free(http);
	daemon->http = NULL;
}
