/* path.h - names of files, and whole folders. */
#pragma once

/* "@dir/@name", which the caller frees; NULL when out of memory. */
char *path_join(const char *dir, const char *name);

/* Removes as much of @path and of what is below it as it can. Follows no link. */
void path_remove_tree(const char *path);
