/* choice.h - which of the stored traces an export uses: branches, or one event's plain samples. */
#pragma once

#include "export/export.h"

/* Sets the job's kind and event. -ENODATA if nothing is there, -EINVAL if several things are. */
int choice_make(struct export_job *job, struct diag *diag);

/* The list of that kind and event in @set; NULL if there is none, or an empty one. */
const struct trace_list *choice_list(const struct trace_set *set, enum trace_kind kind,
				     const char *event);
