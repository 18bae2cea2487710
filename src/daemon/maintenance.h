/* maintenance.h - the thread that does the store's background work, and hands it a reloaded
 * policy. It rests for as long as it works, so it takes at most half of one core. */
#pragma once

#include "daemon/daemon.h"
#include "store/store.h"

/* What @config says of the store. The result borrows from it. */
struct store_options maintenance_store_options(const struct config *config);

int maintenance_start(struct daemon *daemon, struct diag *diag);
void maintenance_stop(struct daemon *daemon);
