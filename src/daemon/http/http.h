/* http.h - the HTTP server on query.sock and admin.sock.
 *
 * One event loop accepts connections and lets evhttp read a request from each. The request then
 * gets a thread, which runs its route and writes the reply, and the connection is closed.
 */
#pragma once

#include "daemon/daemon.h"

int http_start(struct daemon *daemon, struct diag *diag);

/* Cuts off the replies that are under way, and waits for their threads. */
void http_stop(struct daemon *daemon);
