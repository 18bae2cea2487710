/* http.h - the module that serves HTTP on query.sock, admin.sock and the query port.
 *
 * One event loop runs a server (server.h) for each of the three. On a request's own thread this
 * module checks the request, finds its route (routes.h), lets a heavy route wait for its turn, and
 * finishes the reply (reply.h).
 */
#pragma once

#include "daemon/daemon.h"

int http_start(struct daemon *daemon, struct diag *diag);

/* Cuts off the replies that are under way, and waits for their threads. */
void http_stop(struct daemon *daemon);
