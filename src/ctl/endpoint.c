#include "ctl/endpoint.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/unix.h"

static const struct {
	const char *socket_name;
	const char *right;
} services[] = {
	[SERVICE_INGEST] = { "ingest.sock", "push to" },
	[SERVICE_QUERY] = { "query.sock", "read from" },
	[SERVICE_ADMIN] = { "admin.sock", "administer" },
};

/* An option, else the environment variable that stands in for it, else NULL. */
static const char *setting(const char *option, const char *variable)
{
	const char *value = option ? option : getenv(variable);

	return value && *value ? value : NULL;
}

static int explain(int error, const char *path, enum service service, struct diag *diag)
{
	if (error == -ENOENT || error == -ECONNREFUSED)
		return diag_fail(
			diag, error,
			"no lbrd is listening on %s; start it, or name its folder with --dir",
			path);
	if (error == -EACCES)
		return diag_fail(diag, error, "%s: permission denied: this user may not %s lbrd",
				 path, services[service].right);
	errno = -error;
	return diag_errno(diag, "cannot connect to %s", path);
}

static int connect_local(const char *dir, enum service service, int *out, struct diag *diag)
{
	char *path;
	int fd, ret;

	if (asprintf(&path, "%s/%s", dir, services[service].socket_name) < 0)
		return diag_nomem(diag);
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	ret = fd < 0 ? -errno : unix_connect(fd, path);
	if (ret < 0)
		ret = explain(ret, path, service, diag);
	else
		*out = fd;
	if (ret < 0 && fd >= 0)
		close(fd);
	free(path);
	return ret;
}

int endpoint_connect(const struct endpoint *endpoint, enum service service, int *fd,
		     struct diag *diag)
{
	const char *dir = setting(endpoint->dir, "LBRD_DIR");

	return connect_local(dir ? dir : ENDPOINT_DEFAULT_DIR, service, fd, diag);
}
