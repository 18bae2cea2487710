#include "daemon/listeners.h"

#include <grp.h>
#include <systemd/sd-daemon.h>

#include "base/log.h"
#include "base/unix.h"
#include "trace/words.h"

static const char *const names[SERVICE_COUNT] = { "ingest", "query", "admin" };

struct socket_path {
	char text[PATH_MAX + 16];
};

static struct socket_path path_of(const struct daemon *daemon, enum service service)
{
	struct socket_path path;

	snprintf(path.text, sizeof(path.text), "%s/%s.sock", daemon->initial.socket_dir,
		 names[service]);
	return path;
}

int listeners_make_dir(const char *path, struct diag *diag)
{
	char part[PATH_MAX];

	for (const char *end = path; *end;) {
		end = strchrnul(end + 1, '/');
		snprintf(part, sizeof(part), "%.*s", (int)(end - path), path);
		if (mkdir(part, 0700) < 0 ? errno != EEXIST : chmod(part, 0711) < 0)
			return diag_errno(diag, "cannot make the folder %s", part);
	}
	return 0;
}

static int inherit(struct daemon *daemon, int fd, const char *name, struct diag *diag)
{
	enum service service = 0;

	while (service < SERVICE_COUNT && strcmp(name, names[service]) != 0)
		service++;
	if (service == SERVICE_COUNT || daemon->listeners[service] >= 0)
		return diag_fail(
			diag, -EINVAL,
			"systemd passed a socket named '%s'; FileDescriptorName= must be ingest, query or admin, once each",
			name);
	/* Over TCP there would be no access control at all. */
	if (sd_is_socket_unix(fd, SOCK_STREAM, 1, NULL, 0) <= 0)
		return diag_fail(diag, -EINVAL,
				 "systemd's socket '%s' is no listening Unix stream socket", name);
	daemon->listeners[service] = fd;
	if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
		return diag_errno(diag, "cannot use systemd's socket '%s'", name);
	return 0;
}

static int inherit_all(struct daemon *daemon, struct diag *diag)
{
	char **passed = NULL;
	int count = sd_listen_fds_with_names(0, &passed), ret = 0;

	if (count < 0) {
		errno = -count;
		return diag_errno(diag, "cannot take systemd's sockets");
	}
	for (int i = 0; ret == 0 && i < count; i++)
		ret = inherit(daemon, SD_LISTEN_FDS_START + i, passed[i], diag);
	for (int i = 0; i < count; i++)
		free(passed[i]);
	free((void *)passed);
	return ret;
}

static int new_socket(struct diag *diag)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	return fd < 0 ? diag_errno(diag, "cannot make a socket") : fd;
}

/* Removes what a daemon that was killed has left, and nothing else. */
static int remove_stale(const char *path, struct diag *diag)
{
	struct stat status;
	int fd, ret;

	if (lstat(path, &status) < 0)
		return 0;
	if (!S_ISSOCK(status.st_mode))
		return diag_fail(diag, -EEXIST, "%s is in the way, and is no socket", path);
	fd = new_socket(diag);
	if (fd < 0)
		return fd;
	ret = unix_connect(fd, path);
	close(fd);
	if (ret == 0 || ret == -EAGAIN)
		return diag_fail(diag, -EADDRINUSE, "another process is listening on %s", path);
	return unlink(path) < 0 ? diag_errno(diag, "cannot remove the old %s", path) : 0;
}

static int share_with_group(const char *path, const char *name, struct diag *diag)
{
	const struct group *group = getgrnam(name);
	uint64_t gid = group ? group->gr_gid : 0;

	if (!group &&
	    (word_decimal((struct word){ name, strlen(name) }, &gid) < 0 || gid >= (gid_t)-1))
		return diag_fail(diag, -ENOENT, "there is no group '%s' to give %s to", name, path);
	if (chown(path, (uid_t)-1, (gid_t)gid) < 0 || chmod(path, 0660) < 0)
		return diag_errno(diag, "cannot give %s to group '%s'", path, name);
	return 0;
}

static int create(struct daemon *daemon, enum service service, struct diag *diag)
{
	const char *group = daemon->initial.sockets[service].group;
	struct socket_path path = path_of(daemon, service);
	int fd, ret = listeners_make_dir(daemon->initial.socket_dir, diag);

	if (ret < 0)
		return ret;
	ret = remove_stale(path.text, diag);
	if (ret < 0)
		return ret;
	fd = new_socket(diag);
	if (fd < 0)
		return fd;
	daemon->listeners[service] = fd;
	errno = -unix_bind(fd, path.text);
	if (errno)
		return diag_errno(diag, "cannot make %s", path.text);
	daemon->owns_socket[service] = true;
	/* Nobody can connect before listen(), by which time the rights are final. */
	if (chmod(path.text, 0600) < 0)
		return diag_errno(diag, "cannot set the mode of %s", path.text);
	if (*group && share_with_group(path.text, group, diag) < 0)
		log_warn("%s; only its owner can use it", diag->text);
	return listen(fd, SOMAXCONN) < 0 ? diag_errno(diag, "cannot listen on %s", path.text) : 0;
}

int listeners_start(struct daemon *daemon, struct diag *diag)
{
	int ret;

	for (enum service service = 0; service < SERVICE_COUNT; service++)
		daemon->listeners[service] = -1;
	ret = inherit_all(daemon, diag);
	for (enum service service = 0; ret == 0 && service < SERVICE_COUNT; service++)
		if (daemon->listeners[service] < 0)
			ret = create(daemon, service, diag);
	return ret;
}

void listeners_stop(struct daemon *daemon)
{
	for (enum service service = 0; service < SERVICE_COUNT; service++) {
		if (daemon->owns_socket[service])
			unlink(path_of(daemon, service).text);
		if (daemon->listeners[service] >= 0)
			close(daemon->listeners[service]);
	}
}
