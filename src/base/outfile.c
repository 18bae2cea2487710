#include "base/outfile.h"

#include "base/file.h"

enum {
	MAX_LINKS = 40,
	RESERVE_BYTES = 8 << 20,
};

static const int fatal_signals[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ };
static char remove_on_signal[PATH_MAX];

static void remove_and_die(int signal_number)
{
	unlink(remove_on_signal);
	raise(signal_number);
}

static void remove_if_killed(const char *path)
{
	const struct sigaction action = { .sa_handler = remove_and_die, .sa_flags = SA_RESETHAND };
	struct sigaction old;

	snprintf(remove_on_signal, sizeof(remove_on_signal), "%s", path);
	for (size_t i = 0; i < ARRAY_SIZE(fatal_signals); i++)
		if (sigaction(fatal_signals[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
			sigaction(fatal_signals[i], &action, NULL);
}

/* The helpers below fail as system calls do, with -1 and errno. */

/* The path of @name in the folder that holds @path. */
static int sibling(const char *path, const char *name, char out[PATH_MAX])
{
	int folder_length = *name == '/' ? 0 : (int)(basename(path) - path);
	char joined[PATH_MAX];

	if (snprintf(joined, sizeof(joined), "%.*s%s", folder_length, path, name) >= PATH_MAX) {
		errno = ENAMETOOLONG;
		return -1;
	}
	memcpy(out, joined, sizeof(joined));
	return 0;
}

static int choose_hidden_name(struct outfile *file)
{
	uint64_t random;
	char name[32];

	if (getrandom(&random, sizeof(random), 0) < 0)
		return -1;
	snprintf(name, sizeof(name), ".lbrd-%016" PRIx64, random);
	if (sibling(file->target, name, file->hidden) < 0)
		return -1;
	remove_if_killed(file->hidden);
	return 0;
}

/* The descriptor that a link in /proc/self/fd stands for; -1 for any other link. */
static int descriptor_behind(const char *link)
{
	char folder[PATH_MAX];
	struct stat here, own;

	if (sibling(link, ".", folder) < 0 || stat(folder, &here) < 0 ||
	    stat("/proc/self/fd", &own) < 0 || here.st_dev != own.st_dev ||
	    here.st_ino != own.st_ino)
		return -1;
	return (int)strtol(basename(link), NULL, 10);
}

/* Follows links from @path to a name that need not exist, or to one of our descriptors. */
static int follow_links(char path[PATH_MAX], int *descriptor)
{
	for (int links = 0; links < MAX_LINKS; links++) {
		char next[PATH_MAX] = "";

		if (readlink(path, next, sizeof(next) - 1) < 0)
			return 0;
		*descriptor = descriptor_behind(path);
		if (*descriptor >= 0)
			return 0;
		if (sibling(path, next, path) < 0)
			return -1;
	}
	errno = ELOOP;
	return -1;
}

static int create_beside_target(struct outfile *file)
{
	char folder[PATH_MAX];
	int fd;

	if (sibling(file->target, ".", folder) < 0)
		return -1;
	fd = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
	if (fd >= 0 || errno != EOPNOTSUPP)
		return fd;
	if (choose_hidden_name(file) < 0)
		return -1;
	return open(file->hidden, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
}

static int open_path(struct outfile *file, const char *path)
{
	char target[PATH_MAX];
	int descriptor = -1, fd;
	struct stat old;
	bool exists;

	if (sibling("", path, target) < 0 || follow_links(target, &descriptor) < 0)
		return -1;
	if (descriptor >= 0)
		return fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
	exists = stat(path, &old) == 0;
	if (exists ? !S_ISREG(old.st_mode) : (errno != ENOENT || !*basename(target)))
		return open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
	memcpy(file->target, target, sizeof(target));
	fd = create_beside_target(file);
	/* Some file systems keep no modes; the output is no worse for that. */
	if (fd >= 0 && exists)
		fchmod(fd, old.st_mode & ACCESSPERMS);
	return fd;
}

int outfile_open(struct outfile *file, const char *path, struct diag *diag)
{
	bool is_stdout = !path || strcmp(path, "-") == 0;

	file->name = is_stdout ? "standard output" : path;
	file->written = file->reserved = 0;
	file->target[0] = file->hidden[0] = '\0';
	file->fd = is_stdout ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0) : open_path(file, path);
	return file->fd < 0 ? diag_errno(diag, "cannot write %s", file->name) : 0;
}

int outfile_write(struct outfile *file, const void *data, size_t length, struct diag *diag)
{
	/* Only a hint: it spares ext4 from reserving each block of a large file by itself. */
	if (*file->target && file->written >= MAX(file->reserved, RESERVE_BYTES / 4)) {
		fallocate(file->fd, FALLOC_FL_KEEP_SIZE, file->written, RESERVE_BYTES);
		file->reserved = file->written + RESERVE_BYTES;
	}
	file->written += (off_t)length;
	errno = -file_write_all(file->fd, data, length);
	return errno ? diag_errno(diag, "cannot write %s", file->name) : 0;
}

static int link_under_hidden_name(struct outfile *file)
{
	char source[32];

	snprintf(source, sizeof(source), "/proc/self/fd/%d", file->fd);
	if (choose_hidden_name(file) < 0)
		return -1;
	return linkat(AT_FDCWD, source, AT_FDCWD, file->hidden, AT_SYMLINK_FOLLOW);
}

static int put_in_place(struct outfile *file)
{
	int fd = file->fd;

	if (file->reserved && ftruncate(fd, file->written) < 0)
		return -1;
	if (*file->target && !*file->hidden && link_under_hidden_name(file) < 0)
		return -1;
	/* A network file system reports failed writes only now. */
	file->fd = -1;
	if (close(fd) < 0)
		return -1;
	/* Renaming over a file makes ext4 write the new one out first, which takes longer than
	 * making it did. An exchange does not, and leaves the old file for outfile_close(). */
	if (!*file->target ||
	    renameat2(AT_FDCWD, file->hidden, AT_FDCWD, file->target, RENAME_EXCHANGE) == 0)
		return 0;
	return rename(file->hidden, file->target);
}

int outfile_commit(struct outfile *file, struct diag *diag)
{
	return put_in_place(file) < 0 ? diag_errno(diag, "cannot write %s", file->name) : 0;
}

void outfile_close(struct outfile *file)
{
	if (file->fd >= 0)
		close(file->fd);
	if (*file->hidden)
		unlink(file->hidden);
	file->fd = -1;
	file->hidden[0] = '\0';
}
