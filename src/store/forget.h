/* forget.h - deleting, on request or by the policy. */
#pragma once

#include "store/internal.h"

/* Each does a bounded share as of @now: 1 if more may be due, 0 if not, or an error. */
int forget_by_retention(struct store *store, int64_t now, struct diag *diag);
int forget_old_tokens(struct store *store, int64_t now, struct diag *diag);
