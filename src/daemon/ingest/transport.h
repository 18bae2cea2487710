/* transport.h - reads and writes a sender's non-blocking socket, through TLS if it has that.
 *
 * TLS differs from a plain socket in two ways that the event loop must heed. It may hold input that
 * the socket no longer shows, and a read may have to wait until it can write, or the reverse.
 *
 * Threads: one at a time.
 */
#pragma once

#include "daemon/remote.h"

struct transport {
	struct daemon *daemon;
	int fd;
	bool is_remote;
	SSL *ssl;			       /* or NULL */
	short read_waits_for, write_waits_for; /* EV_READ or EV_WRITE */
	bool has_input;			       /* read again without waiting for the socket */
	bool is_write_closed;
};

/* Takes @fd, and closes it on failure: -EBUSY at [remote] max_connections, or -ENOMEM. */
int transport_open(struct transport *transport, struct daemon *daemon, int fd, bool is_remote);
void transport_close(struct transport *transport);

/* Returns 0 once the client has proved its right to push, -EAGAIN if that must wait as a read does,
 * or -ECONNRESET. */
int transport_handshake(struct transport *transport);

/* Each returns a number of bytes, -EAGAIN, or 0 if that direction has ended or failed. A write that
 * had to wait must be repeated with at least the same bytes. */
ssize_t transport_read(struct transport *transport, char *buffer, size_t room);
ssize_t transport_write(struct transport *transport, const char *data, size_t length);

/* Tells the client that nothing more will come. */
void transport_end_writing(struct transport *transport);

/* Discards what a remote client has sent. Returns false once it has closed its side. */
bool transport_discard_input(struct transport *transport);
