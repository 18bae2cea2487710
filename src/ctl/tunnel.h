/* tunnel.h - a connection to a daemon's TCP port that behaves like one to its Unix socket. */
#pragma once

#include "base/address.h"
#include "base/tls.h"

/*
 * Connects, verifies that the server's certificate is for address->host, and sets *fd to a
 * blocking socket, which the caller closes. A thread relays it for as long as it is open. With
 * none of @files there is no TLS, and the host must be this machine. Threads: any.
 *
 *   -EACCES  one side does not accept the other's certificate
 *   -ENOKEY  the files cannot be used, or are needed
 */
int tunnel_open(const struct address *address, const struct tls_files *files, int *fd,
		struct diag *diag);
