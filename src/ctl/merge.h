/* merge.h - sums fdata files, for lbrctl merge and the stand-in for merge-fdata. */
#pragma once

#include "base/diag.h"

struct merge_request {
	char *const *paths; /* of files, or of folders that hold nothing else at any depth */
	size_t path_count;
	const char *output; /* NULL for standard output */
	/* Sums the samples of any events under a bare no_lbr, as merge-fdata does. */
	bool drops_events;
};

/* Writes the sum, or nothing. Sets *file_count to the number of files in it. */
int merge_files(const struct merge_request *request, size_t *file_count, struct diag *diag);
