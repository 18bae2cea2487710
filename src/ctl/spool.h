/* spool.h - a folder in which batches, and the binaries that they need, wait for the daemon.
 *
 * A batch is kept as it would have been sent, with its token and its time, and is removed only
 * after its OK. So it counts once even if the daemon had stored it before going away. The daemon
 * forgets tokens after a while, which is why nothing waits longer than SPOOL_MAX_AGE_S.
 *
 * An open spool is locked against other processes. What it drops is reported on standard error.
 */
#pragma once

#include "ctl/sender.h"

enum {
	SPOOL_MAX_AGE_S = 3 * 24 * 3600,
	SPOOL_DEFAULT_MAX_BYTES = 512 << 20,
};

struct spool;

/* Makes the folder if it is missing, and drops what has waited too long. Borrows @dir. */
int spool_open(const char *dir, uint64_t max_bytes, struct spool **out, struct diag *diag);
void spool_close(struct spool *spool);

/* Sends what waits, oldest first. Drops what the daemon refuses for good, passes over what it puts
 * off, and stops at any other failure. */
int spool_send(struct spool *spool, struct sender *sender, struct diag *diag);

/* A sender's keep(), with the spool as its context. To make room it drops binaries, which a later
 * push may bring again, and then the oldest batches. */
int spool_keep_batch(void *context, const void *text, size_t length, struct diag *diag);

/* Copies the file, if there is room for it. */
int spool_keep_binary(struct spool *spool, const char *path, const char *name, const struct id *id,
		      struct diag *diag);
