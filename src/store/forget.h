/* forget.h - deleting, on request or by the policy.
 *
 * A large delete in one transaction would hold up flushes, and would need more room in the log than
 * a full disk has. So it goes in small steps, each of which leaves the store sound.
 */
#pragma once

#include "store/internal.h"

/* Each does a bounded step as of @now: 1 if more may be due, 0 if not, or an error. */
int forget_by_retention(struct store *store, int64_t now, struct diag *diag);
int forget_old_tokens(struct store *store, int64_t now, struct diag *diag);
