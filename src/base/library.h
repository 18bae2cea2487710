/* library.h - shared libraries that are loaded when they are first needed.
 *
 * The loader takes longer over OpenSSL and capstone than most commands of lbrctl take over their
 * work, and few commands use them. So their functions are called through a struct of pointers,
 * which a list of names declares with the types from the library's own header:
 *
 *	#define FUNCTIONS(X) X(cs_open) X(cs_close)
 *	static struct { FUNCTIONS(LIBRARY_POINTER) } capstone;
 *	static struct library library = LIBRARY("libcapstone.so.4", FUNCTIONS, &capstone);
 *
 * Threads: any. A library stays loaded.
 */
#pragma once

#include "base/diag.h"

struct library {
	const char *file;
	const char *names; /* each ends with a NUL, and an empty one ends the list */
	void *pointers;	   /* one for each name */
	atomic_bool is_loaded;
};

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member. */
#define LIBRARY_POINTER(name) __typeof__(name) *name;
#define LIBRARY_NAME(name) #name "\0"
#define LIBRARY(file, FUNCTIONS, pointers) \
	{ \
		file, FUNCTIONS(LIBRARY_NAME), pointers, false \
	}

/* The file of a library whose header gives its @version as a number. */
#define LIBRARY_FILE(name, version) LIBRARY_FILE_(name, version)
#define LIBRARY_FILE_(name, version) "lib" name ".so." #version

/* Sets the pointers, unless that has been done. -ELIBACC, after which it may be called again. */
int library_load(struct library *library, struct diag *diag);
