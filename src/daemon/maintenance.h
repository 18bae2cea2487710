/* maintenance.h - the thread that does the store's background work. It rests for as long as it
 * works, so it takes at most half of one core. */
#pragma once

#include "daemon/daemon.h"

int maintenance_start(struct daemon *daemon, struct diag *diag);
void maintenance_stop(struct daemon *daemon);
