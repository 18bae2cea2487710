/* backup.c - writes the store as a tar archive.
 *
 * A backup is a copy into a temporary SQLite store, which is then written as a tar archive, so no
 * snapshot is held while a slow client reads. The copy links to the binaries' files, and needs room
 * only for the database.
 */
#include <tar.h>

#include "base/file.h"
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

static int write_file(struct writer *out, const char *folder, const char *name, int fd)
{
	struct stat status;

	if (fstat(fd, &status) < 0)
		return -errno;
	write_header(out, folder, name, &status);
	for (off_t left = status.st_size; left > 0;) {
		char *at = writer_reserve(out, READ_BYTES);
		ssize_t length;

		if (!at)
			return out->error;
		length = read(fd, at, (size_t)MIN(left, READ_BYTES));
		if (length <= 0)
			return length < 0 ? -errno : -EIO;
		writer_commit(out, at + length);
		left -= length;
	}
	writer_bytes(out, zeros, (size_t)(-status.st_size & (TAR_BLOCK_BYTES - 1)));
	return out->error;
}

/* Archives the file @name in @dir as @folder/@name. */
static int write_member(struct writer *out, const char *dir, const char *folder, const char *name,
			struct diag *diag)
{
	char *path = path_join(dir, name);
	int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	int ret = fd < 0 ? diag_negative(-errno) : write_file(out, folder, name, fd);

	if (fd >= 0)
		close(fd);
	free(path);
	return ret < 0 ? diag_fail(diag, ret, "cannot archive %s: %s", name, strerror(-ret)) : 0;
}

static int write_binary(struct store *copy, const struct store_binary *binary, enum store_role role,
			void *out, struct diag *diag)
{
	return write_member(out, copy->files_dir, STORE_BINARIES_FOLDER,
			    file_name(&binary->id, binary->files[role].hash).text, diag);
}

/* Writes the closed copy's database and the end of the archive. */
static int write_database(const char *dir, struct writer *out, struct diag *diag)
{
	int ret = write_member(out, dir, "", SQL_SQLITE_FILE, diag);

	if (ret < 0)
		return ret;
	writer_bytes(out, zeros, sizeof(zeros));
	ret = writer_flush(out);
	return ret < 0 ? diag_fail(diag, ret, "cannot send the backup: %s", strerror(-ret)) : 0;
}

/* The database comes last, so that a part of an archive does not pass for a store. */
static int archive(struct store *store, const char *dir, struct writer *out, struct diag *diag)
{
	struct store *copy;
	int ret = store_attach(&(struct store_options){ .dir = dir }, SQL_SCRATCH, &copy, diag);

	if (ret < 0)
		return ret;
	ret = copy_store(store, copy, diag);
	if (ret < 0)
		goto out;
	ret = files_for_each(copy, write_binary, out, diag);
out:
	store_close(copy);
	return ret < 0 ? ret : write_database(dir, out, diag);
}

int store_backup(struct store *store, struct writer *out, struct diag *diag)
{
	int ret = files_prepare_temp_dir(store, diag);
	char dir[PATH_MAX];

	if (ret < 0)
		return ret;
	snprintf(dir, sizeof(dir), "%s/backup.XXXXXX", store->temp_dir);
	if (!mkdtemp(dir))
		return diag_errno(diag, "cannot create a folder in %s", store->temp_dir);
	ret = archive(store, dir, out, diag);
	path_remove_tree(dir);
	return ret;
}
