/* server.h - HTTP connections on one listening socket, with a thread for each request.
 *
 * evhttp reads requests and frames replies, over TLS where the port has it. It may be called only
 * from its event loop, but a route blocks and computes. So each request gets a thread, which hands
 * its reply to the loop a piece at a time and waits until the kernel has taken that piece. Nothing
 * is copied on the way, and a slow reader holds up only its own thread.
 *
 * A connection carries one request. evhttp 2.1 does not tell when a connection ends before its
 * request is whole. The server therefore keeps a reference to each connection's bufferevent, and
 * looks a few times a second for those that are no longer read, or whose time is up.
 *
 * evhttp also reads while it replies, and gives up at the end of the input. That would cut off a
 * client that has only closed its sending side. So the server stops the reading, and learns from a
 * failed write that a client has left.
 */
#pragma once

#include <event2/http.h>

#include "daemon/daemon.h"

/* Each has its own limits, so that remote readers cannot lock out local ones, nor they the owner.
 */
enum server_kind {
	SERVER_QUERY_SOCKET,
	SERVER_ADMIN_SOCKET,
	SERVER_QUERY_PORT,
	SERVER_KIND_COUNT
};

struct connection;

/* Runs on the request's thread. It may read @request, and set its output headers until it sends
 * the first piece. It returns false to close the connection without ending the body. */
typedef bool server_handler(void *context, enum server_kind kind, struct connection *connection,
			    struct evhttp_request *request);

struct server_options {
	struct daemon *daemon;
	struct event_base *base;
	enum server_kind kind;
	server_handler *handle;
	void *context;
};

struct server;

/* Accepts on @listener, which stays the caller's. The only failure is -ENOMEM. Either way the
 * caller frees *out. */
int server_new(const struct server_options *options, int listener, struct server **out);

/* These accept NULL, and are called once the loop's thread has ended, each for all of a loop's
 * servers before the next. The first cuts off all clients. The second runs the loop until the
 * threads of their requests have ended. */
void server_hang_up(struct server *server);
void server_drain(struct server *server);
void server_free(struct server *server);

/* A part of a reply. The first also carries the status line and the headers. */
struct reply_piece {
	int status;
	const char *reason;
	const void *data;
	size_t length;
};

/* Hands @piece to the loop. Its data must stay in place until connection_wait() has ended. */
void connection_send(struct connection *connection, const struct reply_piece *piece);

/* Waits until the piece is sent, or for @timeout_ms unless that is -1. Returns -EAGAIN if it is
 * still being sent, and -EPIPE if the client has left or has stalled for [query] timeout. */
int connection_wait(struct connection *connection, int timeout_ms);

/* Whether the client has hung up, or the daemon has because it is stopping. */
bool connection_is_abandoned(const struct connection *connection);
