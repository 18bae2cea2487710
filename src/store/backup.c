/* backup.c - copies the store into a temporary SQLite store, and writes that as a tar archive.
 *
 * The copy links to the binaries' files, so it needs room only for the database. No snapshot is
 * held while a slow client reads.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <tar.h>
#include <unistd.h>

#include "base/path.h"
#include "store/copy.h"
#include "store/files.h"

enum {
	TAR_BLOCK_BYTES = 512,
	READ_BYTES = 256 << 10,
};

struct tar_header {
	char name[100], mode[8], uid[8], gid[8], size[12], mtime[12], checksum[8];
	char type, link[100], magic[6], version[2], user[32], group[32], major[8], minor[8];
	char folder[155], padding[12];
};

_Static_assert(sizeof(struct tar_header) == TAR_BLOCK_BYTES, "a header is one block");

static const char zeros[2 * TAR_BLOCK_BYTES];

/* In octal, or in base 256 from 8 GiB on. */
static void put_number(char field[static 12], uint64_t value)
{
	if (value < UINT64_C(1) << 33) {
		snprintf(field, 12, "%011llo", (unsigned long long)value);
		return;
	}
	for (int i = 11; i > 0; i--, value >>= 8)
		field[i] = (char)value;
	field[0] = (char)0x80;
}

static void write_header(struct writer *out, const char *folder, const char *name,
			 const struct stat *status)
{
	struct tar_header header = {
		.mode = "0000600",
		.uid = "0000000",
		.gid = "0000000",
		.type = REGTYPE,
		.magic = TMAGIC,
		.version = { '0', '0' },
	};
	unsigned checksum = 0;

	memcpy(header.name, name, strnlen(name, sizeof(header.name)));
	memcpy(header.folder, folder, strlen(folder));
	put_number(header.size, (uint64_t)status->st_size);
	put_number(header.mtime, (uint64_t)status->st_mtime);
	memset(header.checksum, ' ', sizeof(header.checksum));
	for (size_t i = 0; i < sizeof(header); i++)
		checksum += ((const uint8_t *)&header)[i];
	snprintf(header.checksum, sizeof(header.checksum), "%06o", checksum & 0777777);
	writer_bytes(out, &header, sizeof(header));
}

static int write_contents(struct writer *out, int fd, off_t bytes)
{
	size_t padding = (size_t)(-bytes & (TAR_BLOCK_BYTES - 1));

	for (char *at; bytes > 0 && (at = writer_reserve(out, READ_BYTES));) {
		ssize_t length = read(fd, at, (size_t)MIN(bytes, READ_BYTES));

		if (length <= 0)
			return length < 0 ? -errno : -EIO;
		writer_commit(out, at + length);
		bytes -= length;
	}
	writer_bytes(out, zeros, padding);
	return out->error;
}

/* Archives the file @name in @dir as @folder/@name. */
static int write_member(struct writer *out, const char *dir, const char *folder, const char *name,
			struct diag *diag)
{
	char *path = path_join(dir, name);
	int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	struct stat status;
	int ret = fd < 0 || fstat(fd, &status) < 0 ? diag_negative(-errno) : 0;

	if (ret == 0) {
		write_header(out, folder, name, &status);
		ret = write_contents(out, fd, status.st_size);
	}
	if (fd >= 0)
		close(fd);
	free(path);
	return ret < 0 ? diag_fail(diag, ret, "cannot archive %s: %s", name, strerror(-ret)) : 0;
}

static int write_files(struct store *copy, struct writer *out, struct diag *diag)
{
	struct store_binary_list binaries = { 0 };
	int ret = store_list_binaries(copy, STORE_MATCH_ALL, NULL, &binaries, diag);

	vec_foreach (binary, &binaries)
		for (enum store_role role = 0; role < STORE_ROLES && ret == 0; role++)
			if (binary->files[role].bytes)
				ret = write_member(
					out, copy->files_dir, STORE_BINARIES_FOLDER,
					file_name(&binary->id, binary->files[role].hash).text,
					diag);
	vec_free(&binaries);
	return ret;
}

/* Closing moves the log into the database. If that fails, it only leaves the log behind. */
static int check_log_is_gone(const char *dir, struct diag *diag)
{
	char *path = path_join(dir, SQL_SQLITE_LOG);
	int ret = path ? 0 : diag_nomem(diag);

	if (path && access(path, F_OK) == 0)
		ret = diag_fail(diag, -EIO, "cannot finish the copy of the database in %s", dir);
	free(path);
	return ret;
}

/* The database comes last, so that a part of an archive does not pass for a store. */
static int archive(struct store *store, const char *dir, struct writer *out, struct diag *diag)
{
	struct store *copy = NULL;
	int ret = store_attach(&(struct store_options){ .dir = dir }, &copy, diag);

	if (ret == 0)
		ret = copy_store(store, copy, diag);
	if (ret == 0)
		ret = write_files(copy, out, diag);
	store_close(copy);
	if (ret == 0)
		ret = check_log_is_gone(dir, diag);
	if (ret == 0)
		ret = write_member(out, dir, "", SQL_SQLITE_FILE, diag);
	if (ret < 0)
		return ret;
	writer_bytes(out, zeros, sizeof(zeros));
	ret = writer_flush(out);
	return ret < 0 ? diag_fail(diag, ret, "cannot send the backup: %s", strerror(-ret)) : 0;
}

int store_backup(struct store *store, struct writer *out, struct diag *diag)
{
	char *dir = path_join(store->temp_dir, "backup.XXXXXX");
	int ret = dir ? files_prepare_temp_dir(store, diag) : diag_nomem(diag);

	if (ret == 0 && !mkdtemp(dir))
		ret = diag_errno(diag, "cannot create a folder in %s", store->temp_dir);
	if (ret == 0) {
		ret = archive(store, dir, out, diag);
		path_remove_tree(dir);
	}
	free(dir);
	return ret;
}
