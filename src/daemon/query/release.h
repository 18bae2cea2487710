/* release.h - reads one build's traces and those of its BOLTed variants, and opens their files.
 *
 * A user names at most a binary, but its traces may be stored under several ids, and its files may
 * have to be found first. What a release holds depends on the id that it is opened by:
 *
 *   a binary            its own traces, and those of its BOLTed variants
 *   a BOLTed variant    its own, and those under its bare build-id that fit it best
 *   that bare build-id  all of its variants
 *
 * Threads: a release belongs to one thread at a time.
 */
#pragma once

#include "daemon/files/download.h"
#include "daemon/query/selection.h"
#include "daemon/query/variants.h"
#include "export/source.h"

/* The caller sets the first two members and leaves the rest zero. */
struct release {
	const struct requester *requester;
	const struct options *options;

	VEC(struct export_source) sources; /* those with a problem come last */
	VEC(struct build) builds;
};

/* Fills in the sources, of which there may be none. A file that is missing or malformed is only
 * that source's problem. */
int release_open(struct release *release, const struct id *id, struct diag *diag);

/* Gives the first source its original, if it is BOLTed and that is at hand. */
int release_add_original(struct release *release, struct diag *diag);

/* Call this whatever the result was. The release can then be opened again. */
void release_close(struct release *release);

/* What is stored under one build-id. */
struct family {
	struct store_binary bare;	   /* only its id is set if nothing is stored under that */
	struct store_binary_list variants; /* with code or traces; the caller frees it */
};

/* Picks the family of @id out of @binaries. *family is zeroed, or was filled before. */
int release_find_family(const struct store_binary_list *binaries, const struct id *id,
			struct family *family, struct diag *diag);

/* A stored series in an export's terms, without its traces. */
struct export_series release_list_series(const struct store_series *series,
					 const struct shares *shares);
