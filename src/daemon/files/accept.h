/* accept.h - decides what becomes of uploaded ELF files.
 *
 * The store keeps two files for a binary: its code, which is never replaced, and one companion,
 * which is a debug file or a less stripped copy. They may come in either order, and stripping
 * changes no id. So each upload is opened, checked against the id that it claims and against the
 * stored code, and kept only if it has a part (binary/parts.h) or symbols that the stored files
 * lack. A file that has the stored build-id but other code is refused.
 *
 * Threads: any.
 */
#pragma once

#include "binary/parts.h"
#include "store/store.h"

enum accepted {
	ACCEPTED_NOT_YET, /* the file would add to what is stored */
	ACCEPTED_ALREADY,
	ACCEPTED_OTHER_CODE,
};

/* What would become of a file of @binary with these contents: an enum accepted, or an error. It may
 * read the stored files, so call it outside an event loop. */
int accepted_compare(struct store *store, struct store_binary *binary, const struct contents *file,
		     struct diag *diag);

/*
 * Checks a finished upload that claims to be @id, and stores it unless it adds nothing. It reads
 * and syncs the file, so call it outside an event loop. The caller closes @upload.
 *
 *   -ENOEXEC  it is no ELF file that lbrd can use
 *   -EINVAL   its id is another, or it does not belong to the stored code
 *   others    those of the store, after which the sender may try again
 */
int accept_file(struct store *store, struct store_upload *upload, const struct id *id,
		const char *name, struct diag *diag);
