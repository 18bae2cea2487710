/* formats.h - the outputs that an export can have. Each is one file, and one word in FORMATS. */
#pragma once

#include "export/export.h"

/* X(fdata) stands for `const struct format format_fdata`. */
/* clang-format off */
#define FORMATS(X) \
	X(fdata) \
	X(preagg) \
	X(yaml) \
	X(llvm) \
	X(llvm_text) \
	X(gcc) \
	X(llvm_profgen) \
	X(autofdo) \
	X(call_graph) \
	X(symbol_order) \
	/* end */
/* clang-format on */

#define DECLARE_FORMAT(name) extern const struct format format_##name;
FORMATS(DECLARE_FORMAT)
#undef DECLARE_FORMAT

/* Sets options->export.format to the format that the options name. -EINVAL if there is none. */
int formats_choose(struct options *options, struct diag *diag);
