#include "base/path.h"

#include <ftw.h>
#include <stdio.h>

enum {
	MAX_OPEN_FOLDERS = 8
};

char *path_join(const char *dir, const char *name)
{
	char *path;

	return asprintf(&path, "%s/%s", dir, name) < 0 ? NULL : path;
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int type UNUSED,
			struct FTW *walk UNUSED)
{
	remove(path);
	return 0;
}

void path_remove_tree(const char *path)
{
	nftw(path, remove_entry, MAX_OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}
