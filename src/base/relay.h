/* relay.h - joins a TCP connection, with or without TLS, to a Unix socket.
 *
 * Both programs speak their protocols on Unix sockets only. A relay at each end carries them over
 * the network, with back-pressure and with the closing of each direction.
 */
#pragma once

#include "base/tls.h"

struct relay {
	int remote_fd;
	SSL *ssl; /* after its handshake; or NULL */
	int local_fd;
	int cancel_fd; /* ends the relay when it becomes readable; or -1 */
	int stall_ms;  /* how long the remote side may go without reading; or -1 */
};

/* Prepares a TCP socket: no delay for short messages, and a dead peer is noticed. */
void relay_tune(int remote_fd);

/* Returns when nothing more can pass. Both sockets must be non-blocking, and stay open. */
void relay_run(const struct relay *relay);
