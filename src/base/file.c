#include "base/file.h"

#include <errno.h>
#include <unistd.h>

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
