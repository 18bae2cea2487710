/* sweep.h - brings the folder of binaries and the files table into agreement. */
#pragma once

#include "store/internal.h"

/* Removes the files that no row names, and the least used of a cache that is too large. */
int sweep_folder(struct store *store, struct diag *diag);

/* Deletes the rows whose only copy of the file is gone, so that it can be uploaded again. */
int sweep_rows(struct store *store, struct diag *diag);
