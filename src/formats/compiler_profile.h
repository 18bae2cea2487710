/* compiler_profile.h - what the compilers' formats share: a source's traces, into one profile. */
#pragma once

#include "formats/address_counts.h"
#include "formats/line_profile.h"

/* Makes the profile of a raw job, and has @write write it. */
int compiler_profile_write(const struct export_job *job, bool is_gcc,
			   int (*write)(const struct line_profile *profile, struct writer *out,
					struct diag *diag),
			   struct writer *out, struct diag *diag);
