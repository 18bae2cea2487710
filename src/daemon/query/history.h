/* history.h - the builds of one program, newest first, listed without reading their traces.
 *
 * A build belongs to the program that it was given to with --program, or else to each file name and
 * SONAME that it was seen under. A BOLTed variant follows its original, and the two are one
 * release.
 */
#pragma once

#include "daemon/query/release.h"

struct history_build {
	struct id id; /* of BOLT's input, which need not be stored */
	char name[STORE_NAME_SIZE];
	bool is_declared;	     /* with --program; else it only has the name */
	struct export_source source; /* all of the release's selected series, and their time */
	struct id newest_file;	     /* the member whose traces began last */
	int64_t first_time;	     /* of that member's selected traces */
	bool has_several_files;	     /* with selected traces, each with addresses of its own */
};

/* Start with a zeroed one, and call history_free() whatever the results. */
struct history {
	VEC(struct history_build) builds;
	VEC(struct export_source) sources; /* those of the builds, in their order; borrowed */
	uint64_t stamp;			   /* changes when a file or series of any of them does */
};

/* Adds the builds of the program @name. */
int history_add(struct history *history, struct store *store, const char *name, struct diag *diag);

/* Lists the selected series of each build, drops those that have none, and orders the rest. */
int history_list(struct history *history, struct store *store, const struct options *options,
		 struct diag *diag);

void history_free(struct history *history);

/*
 * Like selection_find_binary(), but @text may also be a program. If that has several builds with
 * traces, a view or a linker's order gets the newest, and other formats -ENOTUNIQ.
 */
int history_find_binary(struct store *store, const struct options *options, const char *text,
			struct id *out, struct diag *diag);
