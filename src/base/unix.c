#include "base/unix.h"

#include <sys/un.h>

/* An address holds 107 bytes. A longer path goes through a descriptor of its folder. */
static int shorten(const char *path, struct sockaddr_un *address, int *folder_fd)
{
	const char *name = basename(path);
	char *folder = strndup(path, (size_t)(name - path));
	int ret;

	if (!folder)
		return -ENOMEM;
	*folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	ret = *folder_fd < 0 ? -errno : 0;
	free(folder);
	if (ret == 0 &&
	    snprintf(address->sun_path, sizeof(address->sun_path), "/proc/self/fd/%d/%s",
		     *folder_fd, name) >= (int)sizeof(address->sun_path))
		return -ENAMETOOLONG;
	return ret;
}

static int attach(int fd, const char *path, bool is_server)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	const struct sockaddr *generic = (const struct sockaddr *)&address;
	int folder_fd = -1, ret = 0;

	if (strlen(path) < sizeof(address.sun_path))
		memcpy(address.sun_path, path, strlen(path) + 1);
	else
		ret = shorten(path, &address, &folder_fd);
	if (ret < 0)
		goto out;
	ret = is_server ? bind(fd, generic, sizeof(address))
			: connect(fd, generic, sizeof(address));
	if (ret < 0)
		ret = -errno;
out:
	if (folder_fd >= 0)
		close(folder_fd);
	return ret;
}

int unix_connect(int fd, const char *path)
{
	return attach(fd, path, false);
}

int unix_bind(int fd, const char *path)
{
	return attach(fd, path, true);
}
