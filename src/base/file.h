/* file.h - whole writes to a descriptor, names of files, and whole folders. */
#pragma once

#include "base/util.h"

/* Writes all of @data, through short writes and signals. 0 or a negative errno. */
int file_write_all(int fd, const void *data, size_t length);

/* "@dir/@name", which the caller frees; NULL when out of memory. */
char *path_join(const char *dir, const char *name);

/* Removes as much of @path and of what is below it as it can. Follows no link. */
void path_remove_tree(const char *path);
