/* endpoint.h - where the daemon is, and how to reach each of its services. */
#pragma once

#include "ctl/channel.h"
#include "trace/protocol.h"

#define ENDPOINT_DEFAULT_DIR "/run/lbrd"

/* What the command line said. Members that are NULL come from the environment or the default. */
struct endpoint {
	const char *dir, *server;
	struct tls_files tls;
};

/* -EINVAL if the options contradict each other, or name no address. */
int endpoint_check(const struct endpoint *endpoint, struct diag *diag);

/*
 * Opens a channel to the service, which the caller closes. -EACCES if this user
 * may not use the service; -ENOENT or -ECONNREFUSED if no daemon is there; -ENOKEY if our
 * certificate is missing or cannot be used.
 */
int endpoint_connect(const struct endpoint *endpoint, enum service service, struct channel *out,
		     struct diag *diag);

/* The HOST[:PORT] that endpoint_connect() goes to; NULL for a daemon's folder. */
const char *endpoint_server(const struct endpoint *endpoint);
