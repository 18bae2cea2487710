#include "daemon/http/http.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/http_struct.h>
#include <event2/keyvalq_struct.h>
#include <malloc.h>
#include <sys/resource.h>

#include "base/address.h"
#include "base/log.h"
#include "base/thread.h"
#include "daemon/files/analysis_cache.h"
#include "daemon/http/routes.h"
#include "daemon/http/server.h"
#include "daemon/metrics.h"
#include "daemon/remote.h"

enum {
	MAX_HEAD_BYTES = 32 << 10,
	/* No route reads a body, but some clients send a small one with every POST. */
	MAX_BODY_BYTES = 4 << 10,
	/* A thread of ingest then gets three times the share of one of ours. */
	REQUEST_NICENESS = 5,
	CACHE_IDLE_S = 3600,
	CACHE_TRIM_PERIOD_S = 60,
};

struct http {
	struct daemon *daemon;
	struct event_base *base;
	struct event *stop, *trim;
	struct server *servers[SERVER_KIND_COUNT];
	struct thread loop;
	sem_t turns;		    /* of the heavy requests that may compute at once */
	atomic_uint heavy_requests; /* waiting, computing or sending */
};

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
	unsigned others = http->heavy_requests++;
	struct config config;
	uint64_t limit;
	int ret;

	daemon_config(http->daemon, &config);
	limit = config.query.max_exports;
	metric_add(METRIC_EXPORTS_OPEN, 1);
	if (others >= limit)
		ret = diag_fail(diag, -EBUSY,
				"%" PRIu64 " exports are under way (max_exports); try again later",
				limit);
	else
		ret = await_turn(http, &exchange->reply, diag);
	if (ret < 0)
		goto out;
	ret = route->handle(exchange, diag);
out:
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
static bool names_foreign_host(struct evhttp_request *request)
{
	const char *host = header_of(request, "Host");
	struct address address;
	struct diag diag;

	if (!host)
		return false;
	return address_parse(host, 0, &address, &diag) < 0 ||
	       (!address_is_numeric(address.host) && strcasecmp(address.host, "localhost") != 0);
}

static int check_sizes(struct evhttp_request *request, struct reply *reply, struct diag *diag)
{
	size_t head_bytes = strlen(evhttp_request_get_uri(request));
	const struct evkeyval *header;

	TAILQ_FOREACH (header, evhttp_request_get_input_headers(request), next)
		head_bytes += strlen(header->key) + strlen(header->value);
	if (head_bytes > MAX_HEAD_BYTES)
		return diag_fail(diag, -EINVAL, "the request's headers take more than 32 KiB");
	if (evbuffer_get_length(evhttp_request_get_input_buffer(request)) <= MAX_BODY_BYTES)
		return 0;
	reply->status = HTTP_ENTITYTOOLARGE;
	return diag_fail(
		diag, -EINVAL,
		"no route reads a body; traces and binaries go to ingest.sock, see lbrd-protocol(7)");
}

static int dispatch(struct http *http, enum server_kind kind, struct evhttp_request *request,
		    struct exchange *exchange, struct diag *diag)
{
	const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(request);
	const struct route *route;
	int ret = check_sizes(request, &exchange->reply, diag);

	if (ret < 0)
		return ret;
	if (kind == SERVER_QUERY_PORT && !*http->daemon->initial.remote.certificate &&
	    names_foreign_host(request))
		return diag_fail(diag, -EINVAL,
				 "without TLS, the host must be localhost or an address");
	ret = request_parse(&exchange->request, evhttp_uri_get_path(uri), evhttp_uri_get_query(uri),
			    diag);
	if (ret < 0) {
		request_free(&exchange->request);
		return ret;
	}
	ret = routes_find(exchange, method_name(request), kind == SERVER_ADMIN_SOCKET, &route,
			  diag);
	if (ret != 0)
		return ret;
	if (!route_is_heavy(route, exchange))
		return route->handle(exchange, diag);
	/* On Linux this is the thread's own priority, and the threads that it starts inherit it. */
	setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + REQUEST_NICENESS);
	return run_heavy(http, route, exchange, diag);
}

static void report_failure(const char *target, const struct reply *reply, const struct diag *diag)
{
	metric_add(METRIC_HTTP_FAILED, 1);
	/* With no status of its own, a failed reply was cut short. */
	if (!reply->is_broken && (!reply->status || reply->status >= 500))
		log_warn("request for %.200s failed: %s", target, diag->text);
	else
		log_debug("request for %.200s failed: %s", target, diag->text);
}

static bool serve(void *context, enum server_kind kind, struct connection *connection,
		  struct evhttp_request *request)
{
	struct http *http = context;
	struct exchange exchange = {
		.daemon = http->daemon,
		.reply = { .connection = connection,
			   .headers = evhttp_request_get_output_headers(request),
			   .takes_zstd =
				   request_accepts(header_of(request, "Accept-Encoding"), "zstd"),
			   .needs_length = request->major == 1 && request->minor == 0,
			   .omits_body = evhttp_request_get_command(request) == EVHTTP_REQ_HEAD },
	};
	struct diag diag;
	int ret;

	metric_add(METRIC_HTTP_REQUESTS, 1);
	ret = dispatch(http, kind, request, &exchange, &diag);
	if (exchange.is_page || request_accepts(header_of(request, "Accept"), "text/html")) {
		exchange.reply.write_error = route_failure_page;
		exchange.reply.context = &exchange;
	}
	if (reply_finish(&exchange.reply, ret, &diag) < 0)
		report_failure(evhttp_request_get_uri(request), &exchange.reply, &diag);
	request_free(&exchange.request);
	return exchange.reply.is_whole;
}

/* The event loop */

static void on_stop(evutil_socket_t fd UNUSED, short what UNUSED, void *base)
{
	event_base_loopbreak(base);
}

static void on_trim(evutil_socket_t fd UNUSED, short what UNUSED, void *cache)
{
	analysis_cache_trim(cache, CACHE_IDLE_S);
}

static void *run_loop(void *base)
{
	event_base_dispatch(base);
	return NULL;
}

/* Starting and stopping */

static int start_servers(struct http *http)
{
	const int listeners[SERVER_KIND_COUNT] = {
		[SERVER_QUERY_SOCKET] = http->daemon->listeners[SERVICE_QUERY],
		[SERVER_ADMIN_SOCKET] = http->daemon->listeners[SERVICE_ADMIN],
		[SERVER_QUERY_PORT] = remote_listener(http->daemon, SERVICE_QUERY),
	};

	for (enum server_kind kind = 0; kind < SERVER_KIND_COUNT; kind++) {
		const struct server_options options = { http->daemon, http->base, kind, serve,
							http };

		if (listeners[kind] >= 0 &&
		    server_new(&options, listeners[kind], &http->servers[kind]) < 0)
			return -ENOMEM;
	}
	return 0;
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
	    start_servers(http) < 0)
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
	for (int kind = 0; kind < SERVER_KIND_COUNT; kind++)
		server_hang_up(http->servers[kind]);
	for (int kind = 0; kind < SERVER_KIND_COUNT; kind++)
		server_drain(http->servers[kind]);
	for (int kind = 0; kind < SERVER_KIND_COUNT; kind++)
		server_free(http->servers[kind]);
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
