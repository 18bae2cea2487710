/* accept.h - decides what becomes of uploaded ELF files.
 *
 * The store keeps two files for a binary: its code, which is never replaced, and one companion,
 * which is a debug file or a less stripped copy. They may come in either order, and stripping
 * changes no id. So each upload is opened, checked against the id that it claims and against the
 * stored code, and kept only if it has a part (binary/parts.h) that the stored files lack.
 *
 * Threads: any.
 */
#pragma once

#include "binary/parts.h"
#include "store/store.h"

/* 1 if the stored files of @id have all of @parts (a mask of enum part), 0 if not, or an error.
 * One look-up in the store. */
int accepted_has_parts(struct store *store, const struct id *id, unsigned parts, struct diag *diag);

/* The same for any file at all, if only a debug file. */
int accepted_has_any(struct store *store, const struct id *id, struct diag *diag);

/* What the files of @binary offer together, as a mask of enum part. */
unsigned accepted_parts(const struct store_binary *binary);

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
