#include "base/file.h"

#include <ftw.h>

enum {
	MAX_OPEN_FOLDERS = 8
};

int file_write_all(int fd, const void *data, size_t length)
{
	for (const char *at = data; length;) {
		ssize_t written = TEMP_FAILURE_RETRY(write(fd, at, length));

		if (written < 0)
			return -errno;
		at += written;
		length -= (size_t)written;
	}
	return 0;
}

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
