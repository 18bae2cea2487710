/* compiler_profile.h - what the compilers' formats share: each source's traces, into one profile.
 *
 * These are members of a struct format. The job's state is a struct line_profile.
 */
#pragma once

#include "export/export.h"
#include "formats/line_profile.h"

/* By pseudo-probes if the binary has them, and else by lines with LLVM's discriminators. */
int compiler_profile_take_llvm(struct export_job *job, const struct export_source *source,
			       const struct trace_list *traces, double weight, struct diag *diag);

/* By lines alone. */
int compiler_profile_take_gcc(struct export_job *job, const struct export_source *source,
			      const struct trace_list *traces, double weight, struct diag *diag);

/* Of a job that was made for another format, it only says whether the binary would do. */
int compiler_profile_finish(struct export_job *job, struct diag *diag);
void compiler_profile_release(void *state);
