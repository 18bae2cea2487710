/* copy.h - adds one store to another, for a backup or a move to PostgreSQL.
 *
 * The target may hold any part of the source already: from a copy that was interrupted, from an
 * older or newer backup, or because the source is a backup of it. Files, tokens and names may be
 * added any number of times, but counts may not. So the segments of each binary are compared with
 * the target's (overlap.h), and added in the same transaction.
 */
#pragma once

#include "store/internal.h"

/* Takes the traces and tokens of one snapshot, and starts a new epoch in @from. Fails as
 * store_migrate() does. */
int copy_store(struct store *from, struct store *to, struct diag *diag);
