/* locate.h - finds a binary's code and its debug file in local folders.
 *
 * @folders is a list between colons, and may be empty. In each, the .build-id tree is tried
 * first, and then all files are looked into, whatever their names, down to LOCATE_MAX_DEPTH
 * levels and for at most LOCATE_MAX_FILES of them. What cannot be read is passed over.
 */
#pragma once

#include "binary/binary.h"

enum {
	LOCATE_MAX_DEPTH = 16,
	LOCATE_MAX_FILES = 200000,
};

/* Calls @found for each file with the code of @id; a bare build-id covers all its variants. A
 * result other than 0 ends the search and is returned. */
int locate_code(const char *folders, const struct id *id,
		int (*found)(void *context, const char *path, const struct id *id,
			     struct diag *diag),
		void *context, struct diag *diag);

/* Whether a binary that did open may have a fuller symbol table elsewhere. */
bool locate_is_partly_stripped(const struct binary *binary);

/* Whether a compiler's profile of this binary needs a debug file that it does not have. */
bool locate_lacks_lines(const struct binary *binary);

/* Finds a file with the symbols, for a BOLTed binary the BAT, and if it @needs_lines the DWARF,
 * that the one at @code_path lacks, by build-id or .gnu_debuglink. One that is partly stripped is
 * taken only if no fuller one turns up. The caller frees *out. -ENOENT if there is none. */
int locate_companion(const char *folders, const char *code_path, bool needs_lines, char **out,
		     struct diag *diag);

/* Finds the file that dwz made with the build-id @id. The caller frees *out. -ENOENT if none. */
int locate_supplement(const char *folders, const struct id *id, char **out, struct diag *diag);

/* 0 if the second file describes the code in the first, -ESTALE if not, or another failure. */
int locate_check_companion(const char *code_path, const char *companion_path, struct diag *diag);
