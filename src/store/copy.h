/* copy.h - adds one store to another, for a backup or a move to PostgreSQL. */
#pragma once

#include "store/internal.h"

/* The traces and tokens are those of one snapshot of @from. Run again, it adds only what is
 * missing, and refuses (-EEXIST) a binary whose traces have changed since they were copied. */
int copy_store(struct store *from, struct store *to, struct diag *diag);
