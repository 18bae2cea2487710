/* local.h - opens a binary for the commands that work without a daemon. */
#pragma once

#include "binary/binary.h"

/* The row of a command's options that gives @symbols below. */
#define LOCAL_SYMBOLS_OPTION(offset) \
	{ \
		"symbols", 0, "PATH", \
			"a stripped ELF's debug or unstripped file, or a folder with it", \
			option_text, offset \
	}

/* @symbols is a file, a folder to search, or NULL. A failure names the paths. */
int local_open(const char *path, const char *symbols, struct binary **out, struct diag *diag);

/* The same, and it also looks for DWARF that the file lacks. To find none is no failure. */
int local_open_with_lines(const char *path, const char *symbols, struct binary **out,
			  struct diag *diag);

/* @symbols if it is a folder, which may serve other files too; else NULL. */
const char *local_folder(const char *symbols);
