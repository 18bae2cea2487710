/* remote.h - the TCP ports for pushing and for reading, and who may use them.
 *
 * This module opens the ports, and it alone judges certificates. Ingest and the HTTP server accept
 * on the ports and run TLS on each connection themselves, in their own event loops. For every
 * accepted socket they call remote_admit(), then remote_tls_new(), and at its end remote_release().
 *
 * The handshake succeeds only for a valid certificate that names the port's unit. So whatever
 * SSL_read() returns comes from a client with the right to that port, and a stranger meets nothing
 * but the handshake. A handshake that fails is logged and counted here.
 *
 * Threads: the main thread starts, reloads and stops the module. Any thread may call the rest.
 * @port is SERVICE_INGEST or SERVICE_QUERY.
 */
#pragma once

#include <openssl/types.h>

#include "daemon/daemon.h"

enum {
	/* The owner of a connection ends a handshake that takes longer, with remote_refuse(). */
	REMOTE_HANDSHAKE_S = 10,
	/* Closing a socket with unread data resets the connection, and the client could lose an
	 * alert or a last reply. So the owner first waits this long for the client to close. */
	REMOTE_LINGER_S = 2,
};

/* Checks the addresses and loads the certificates, without opening a port. */
int remote_check(const struct config *config, struct diag *diag);

int remote_start(struct daemon *daemon, struct diag *diag);
void remote_stop(struct daemon *daemon);

/* Reads the certificates again, for new connections. A failure changes nothing. */
int remote_reload(struct daemon *daemon, const struct config *config, struct diag *diag);

/* Returns the port's listening, non-blocking socket, or -1 if the port is closed. Call it while
 * the daemon starts, and do not close the socket. */
int remote_listener(struct daemon *daemon, enum service port);

/* Counts the accepted socket @fd and sets its TCP options. At [remote] max_connections it logs the
 * refusal and returns -EBUSY; then just close the socket, without remote_release(). */
int remote_admit(struct daemon *daemon, enum service port, int fd);
void remote_release(struct daemon *daemon, enum service port);

/*
 * Sets *out to the server's side of a TLS connection on @fd, or to NULL if the ports run without
 * TLS. The first SSL_read() or SSL_do_handshake() begins the handshake. The caller calls
 * SSL_free(), closes @fd, and leaves the application data alone. With an @fd of -1 the caller
 * attaches the socket later. The only failure is -ENOMEM.
 *
 * The connection reads ahead, so wait for the socket only after SSL_ERROR_WANT_READ, or while
 * SSL_has_pending() is false. SSL_write() may write a part, and its buffer may move between tries.
 */
int remote_tls_new(struct daemon *daemon, enum service port, int fd, SSL **out);

/* Logs and counts that the client on @fd is turned away because of @cause. */
void remote_refuse(enum service port, int fd, const char *cause);
