/* backup.c - copies a whole store, for a backup or a move to PostgreSQL.
 *
 * A copy that was interrupted must be safe to repeat. Files and tokens may be added any number of
 * times, but counts may not. So each binary's segments go in one transaction, together with a row
 * of `imports` that records which segments of which store they were.
 *
 * A backup is a copy into a temporary SQLite store, which is then written as a tar archive, so no
 * snapshot is held while a slow client reads. The copy links to the binaries' files, and needs room
 * only for the database.
 */
#include <tar.h>

#include "base/file.h"
#include "store/files.h"
#include "store/rows.h"

enum {
	TOKENS_AT_ONCE = 16384,
	TAR_BLOCK_BYTES = 512,
	READ_BYTES = 256 << 10,
};

static bool was_deleted(struct store *store, const struct store_binary *listed,
			enum store_role role)
{
	struct store_binary current;
	struct diag ignored;
	int ret = store_find_binary(store, &listed->id, &current, &ignored);

	return ret == -ENOENT || (ret == 0 && current.files[role].hash != listed->files[role].hash);
}

static int copy_file(struct store *from, const struct store_binary *binary, enum store_role role,
		     void *to, struct diag *diag)
{
	const struct store_file *file = &binary->files[role];
	struct store_file_info info = { binary->id, role, file->rank, binary->name,
					binary->soname };
	struct store_upload opened = { 0 };
	int ret = files_open(from, binary, role, &opened, diag);

	if (ret < 0)
		return ret == -ENOENT && was_deleted(from, binary, role) ? 0 : ret;
	ret = files_add(to, &opened, &info, file, diag);
	files_close(&opened);
	return MIN(ret, 0);
}

static void copy_tokens(struct sql *source, struct store *to)
{
	struct store_token_key after, key = { 0 };
	size_t copied = TOKENS_AT_ONCE;

	while (copied == TOKENS_AT_ONCE && !source->error) {
		struct sql target = sql_begin(to->db, SQL_APPEND, source->diag);

		after = key;
		sql_query(source,
			  "SELECT token, digest, added FROM tokens WHERE token > $1"
			  " ORDER BY token LIMIT $2",
			  sql_blob(&after, sizeof(after)), sql_int(TOKENS_AT_ONCE));
		for (copied = 0; !target.error && sql_next(source); copied++) {
			size_t length;
			const void *token = sql_get_blob(source, 0, &length);

			memcpy(&key, token, MIN(length, sizeof(key)));
			sql_run(&target,
				"INSERT INTO tokens (token, digest, added) VALUES ($1, $2, $3)"
				" ON CONFLICT DO NOTHING",
				sql_blob(&key, sizeof(key)), sql_int(sql_get_int(source, 1)),
				sql_int(sql_get_int(source, 2)));
		}
		sql_check(source, sql_end(&target));
	}
}

/* Marks the binary as copied. False if these very segments are there already, even from a backup
 * of the same store. */
static bool mark_imported(struct sql *target, int64_t identity, const struct id *binary,
			  uint64_t tag)
{
	sql_query(target, "SELECT 1 FROM imports WHERE binary_id = $1 AND tag = $2",
		  sql_text(binary->text), sql_uint(tag));
	if (sql_next(target))
		return false;
	sql_query(target,
		  "INSERT INTO imports (source, binary_id, tag) VALUES ($1, $2, $3)"
		  " ON CONFLICT DO NOTHING RETURNING 1",
		  sql_int(identity), sql_text(binary->text), sql_uint(tag));
	if (!sql_next(target))
		sql_fail(target, -EEXIST,
			 "binary %s was copied before, and its traces have "
			 "changed since; copying it again would count some twice",
			 binary->text);
	return !target->error;
}

/* @rows are all the segments of one binary. Sums are left out: they are soon made again. */
static void copy_binary(struct sql *source, struct store *to, int64_t identity,
			const struct segment_rows *rows)
{
	struct segment_row total = rows_total(rows->items, rows->count);
	struct sql target;

	if (source->error || !total.totals.segments)
		return;
	target = sql_begin(to->db, SQL_APPEND, source->diag);
	if (mark_imported(&target, identity, &total.series->key.binary, total.tag)) {
		vec_foreach (row, rows) {
			struct segment data = { 0 };

			if (row->tier != TIER_WINDOW || target.error)
				continue;
			sql_check(&target, row_fetch(source, row, &data));
			row_insert(&target, row, data);
		}
	}
	sql_check(source, sql_end(&target));
}

static void copy_segments(struct sql *source, struct store *to)
{
	const struct store_selection all = { 0 };
	struct store_series_list list = { 0 };
	struct segment_rows rows = { 0 };
	int64_t identity;

	sql_query(source, "SELECT identity FROM lbrd");
	identity = sql_next_int(source);
	series_select(source, &all, &list);
	for (size_t i = 0; i < list.count; i++) {
		const struct store_series *series = &list.items[i];

		rows_select(source, series, &all, &rows);
		if (i + 1 < list.count && id_equal(&series->key.binary, &series[1].key.binary))
			continue;
		copy_binary(source, to, identity, &rows);
		rows.count = 0;
	}
	vec_free(&rows);
	store_series_list_free(&list);
}

/* The traces and tokens are those of one snapshot of @from. Run again, it adds only what is
 * missing, and refuses (-EEXIST) a binary whose traces have changed since they were copied. */
static int copy_store(struct store *from, struct store *to, struct diag *diag)
{
	struct sql source = sql_begin(from->db, SQL_READ, diag);

	/* Tokens first, or a batch resent meanwhile could count beside its copy. */
	copy_tokens(&source, to);
	copy_segments(&source, to);
	/* Files last, so that none is missing that was there at the time of the snapshot. */
	return sql_end(&source) < 0 ? source.error : files_for_each(from, copy_file, to, diag);
}

int store_migrate(const struct store_options *options, struct diag *diag)
{
	struct store *from = NULL, *to = NULL;
	char path[PATH_MAX + sizeof(SQL_SQLITE_FILE)];
	int ret;

	if (!store_is_shared(options))
		return diag_fail(diag, -EINVAL, "set 'postgres' under [store] to the new database");
	snprintf(path, sizeof(path), "%s/" SQL_SQLITE_FILE, options->dir);
	if (access(path, F_OK) < 0)
		return diag_errno(diag, "no store to move: %s", path);
	ret = store_open(&(struct store_options){ .dir = options->dir }, &from, diag);
	if (ret < 0)
		return ret;
	ret = store_attach(options, &to, diag);
	if (ret < 0)
		goto out;
	ret = copy_store(from, to, diag);
out:
	store_close(to);
	store_close(from);
	return ret;
}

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
	char log[PATH_MAX + sizeof(SQL_SQLITE_LOG)];
	int ret;

	/* Closing moves the log into the database. If that fails, it only leaves the log behind. */
	snprintf(log, sizeof(log), "%s/" SQL_SQLITE_LOG, dir);
	if (access(log, F_OK) == 0)
		return diag_fail(diag, -EIO, "cannot finish the copy of the database in %s", dir);
	ret = write_member(out, dir, "", SQL_SQLITE_FILE, diag);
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
	int ret = store_attach(&(struct store_options){ .dir = dir }, &copy, diag);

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
