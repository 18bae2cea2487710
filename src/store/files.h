/* files.h - the binaries' files in the store's folder.
 *
 * A file is named by its binary and its hash, and gets that name only once it is whole and on
 * disk. With SQLite its row is committed after that, so a crash can leave a file without a row,
 * never a row without a file. With PostgreSQL the contents are rows of `chunks`, and the local
 * file is a copy that may go at any time.
 */
#pragma once

#include "store/internal.h"

struct file_name {
	char text[96];
};

struct file_name file_name(const struct id *binary, uint64_t hash);

/* Opens a file that @binary has, and reads it all: -EBADMSG if it is damaged. End with
 * files_close(), which leaves it in place. */
int files_open(struct store *store, const struct store_binary *binary, enum store_role role,
	       struct store_upload *out, struct diag *diag);

void files_close(struct store_upload *opened);

/* store_add_file() for a file whose size, hash and date are known. */
int files_add(struct store *store, const struct store_upload *upload,
	      const struct store_file_info *info, const struct store_file *file, struct diag *diag);

/* Calls @visit for each file of each binary, until that fails. */
int files_for_each(struct store *store,
		   int (*visit)(struct store *store, const struct store_binary *binary,
				enum store_role role, void *context, struct diag *diag),
		   void *context, struct diag *diag);

/* Creates the folder for temporary files, if need be. */
int files_prepare_temp_dir(struct store *store, struct diag *diag);

/* Removes the files that no row names, and the least used of a cache that is too large. */
int files_remove_unwanted(struct store *store, struct diag *diag);

/* Deletes the rows whose only copy of the file is gone, so that it can be uploaded again. */
int files_forget_lost(struct store *store, struct diag *diag);
