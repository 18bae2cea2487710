/* remote.h - the TCP ports for pushing and for reading.
 *
 * Each connection has a thread, which checks the client's certificate and its right to that port,
 * and only then relays it to ingest.sock or query.sock. So a remote client meets the same code and
 * the same limits as a local one, and a stranger meets nothing but the TLS handshake.
 */
#pragma once

#include "daemon/daemon.h"

/* Checks the addresses and loads the certificates, without opening a port. */
int remote_check(const struct config *config, struct diag *diag);

int remote_start(struct daemon *daemon, struct diag *diag);
void remote_stop(struct daemon *daemon);

/* Reads the certificates again, for new connections. A failure changes nothing. */
int remote_reload(struct daemon *daemon, const struct config *config, struct diag *diag);
