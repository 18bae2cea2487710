/* listeners.h - the module that makes the daemon's Unix sockets, or takes them from systemd.
 *
 * A socket's owner, group and mode are all the access control there is: whoever can connect may
 * use it. Sockets from systemd keep what their units gave them.
 */
#pragma once

#include "daemon/daemon.h"

/* The store must be open, since its lock is what keeps a second daemon from these paths. */
int listeners_start(struct daemon *daemon, struct diag *diag);
void listeners_stop(struct daemon *daemon);

/* Makes the folder and its parents if they are missing. Others may pass through those to a
 * socket, but not list them. */
int listeners_make_dir(const char *path, struct diag *diag);
