/* copy.h - adds one store to another, for a backup or a move to PostgreSQL.
 *
 * A copy that was interrupted must be safe to repeat. Files and tokens may be added any number of
 * times, but counts may not. So each binary's segments go in one transaction, together with a row
 * of `imports` that records which segments of which store they were.
 */
#pragma once

#include "store/internal.h"

/* The traces and tokens are those of one snapshot of @from. Run again, it adds only what is
 * missing, and refuses (-EEXIST) a binary whose traces have changed since they were copied. */
int copy_store(struct store *from, struct store *to, struct diag *diag);
