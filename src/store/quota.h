/* quota.h - counts binaries and their label sets against the policy's limits.
 *
 * Ingest asks for every batch and must not wait for the database, so the counts are kept in memory,
 * by hash. They are read afresh from time to time, which takes in deletes and other daemons.
 */
#pragma once

#include "store/internal.h"

/* Until this has worked once, store_take_quota() on a remote store gives -EAGAIN. What was taken in
 * the last seconds may not be stored yet, and so stays counted, unless it is @after_delete. */
int quota_load(struct store *store, bool after_delete, struct diag *diag);
void quota_free(struct store *store);
