#include "store/files.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "store/name_table.h"
#include "store/window.h"

enum {
	CHUNK_BYTES = 1 << 20,
	/* What is read to be hashed should still be in the processor's cache then. */
	HASH_CHUNK_BYTES = 128 << 10,
	FETCH_CHUNKS = 16, /* in one round trip */
	/* A cached file that was just handed out must still be there to be opened. */
	CACHE_GRACE_S = 60,
};

/* Short enough for the header of a tar archive. */
struct file_name file_name(const struct id *binary, uint64_t hash)
{
	struct file_name name = { 0 };

	snprintf(name.text, sizeof(name.text), "%.64s.%016" PRIx64, binary->text, hash);
	return name;
}

static char *local_path(struct store *store, const struct store_binary *binary,
			enum store_role role)
{
	return path_join(store->files_dir, file_name(&binary->id, binary->files[role].hash).text);
}

char *store_unchecked_path(struct store *store, const struct store_binary *binary,
			   enum store_role role)
{
	return store->is_shared ? NULL : local_path(store, binary, role);
}

int files_for_each(struct store *store,
		   int (*visit)(struct store *store, const struct store_binary *binary,
				enum store_role role, void *context, struct diag *diag),
		   void *context, struct diag *diag)
{
	for (struct id after = { 0 };;) {
		struct store_binary_list page = { 0 };
		int ret = store_page_binaries(store, &after, &page, diag);

		if (ret < 0 || !page.count)
			return ret;
		after = page.items[page.count - 1].id;
		vec_foreach (binary, &page)
			for (enum store_role role = 0; role < STORE_ROLES && ret == 0; role++)
				if (binary->files[role].bytes)
					ret = visit(store, binary, role, context, diag);
		vec_free(&page);
		if (ret < 0)
			return ret;
	}
}

static int make_folder(const char *path, struct diag *diag)
{
	if (mkdir(path, 0700) < 0 && errno != EEXIST)
		return diag_errno(diag, "cannot create %s", path);
	return 0;
}

int files_prepare_temp_dir(struct store *store, struct diag *diag)
{
	return make_folder(store->temp_dir, diag);
}

int store_upload_open(struct store *store, struct store_upload *out, struct diag *diag)
{
	int ret = files_prepare_temp_dir(store, diag), fd;
	char *path;

	if (ret < 0)
		return ret;
	path = path_join(store->temp_dir, "XXXXXX");
	if (!path)
		return diag_nomem(diag);
	fd = mkostemp(path, O_CLOEXEC);
	if (fd < 0) {
		ret = diag_errno(diag, "cannot create a file in %s", store->temp_dir);
		free(path);
		return ret;
	}
	*out = (struct store_upload){ .fd = fd, .path = path };
	return 0;
}

void files_close(struct store_upload *opened)
{
	if (opened->path)
		close(opened->fd);
	free(opened->path);
	*opened = (struct store_upload){ .fd = -1 };
}

void store_upload_close(struct store_upload *upload)
{
	if (upload->path)
		unlink(upload->path);
	files_close(upload);
}

/* Hands the file to @take, a chunk at a time, until that fails. */
static int read_chunks(const struct store_upload *upload, size_t chunk_bytes,
		       int (*take)(void *context, const void *data, size_t length, off_t offset),
		       void *context, struct diag *diag)
{
	char *chunk = malloc(chunk_bytes);
	int ret = chunk ? 0 : diag_nomem(diag);

	for (off_t offset = 0; ret == 0;) {
		ssize_t length = pread(upload->fd, chunk, chunk_bytes, offset);

		if (length < 0)
			ret = diag_errno(diag, "cannot read %s", upload->path);
		if (length <= 0)
			break;
		ret = take(context, chunk, (size_t)length, offset);
		offset += length;
	}
	free(chunk);
	return ret;
}

static int hash_chunk(void *state, const void *data, size_t length, off_t offset UNUSED)
{
	XXH3_64bits_update(state, data, length);
	return 0;
}

static int measure(const struct store_upload *upload, struct store_file *file, struct diag *diag)
{
	XXH3_state_t state;
	struct stat status;
	int ret;

	if (fstat(upload->fd, &status) < 0)
		return diag_errno(diag, "cannot read %s", upload->path);
	XXH3_INITSTATE(&state);
	XXH3_64bits_reset(&state);
	ret = read_chunks(upload, HASH_CHUNK_BYTES, hash_chunk, &state, diag);
	file->bytes = (uint64_t)status.st_size;
	file->hash = XXH3_64bits_digest(&state);
	return ret;
}

/* Stands for the file as it is in this hour. Writing to it changes that, and a disk's decay is
 * found in the next. 0 if the file is out of reach. */
static uint64_t fingerprint(const char *path, const struct store_file *file)
{
	struct stat status;

	if (stat(path, &status) < 0)
		return 0;

	const int64_t facts[] = { (int64_t)status.st_ino, status.st_size, status.st_mtim.tv_sec,
				  status.st_mtim.tv_nsec, time(NULL) / HOUR_S };

	return XXH3_64bits_withSeed(facts, sizeof(facts), file->hash);
}

static _Atomic uint64_t *sound_slot(struct store *store, const struct store_file *file)
{
	return &store->sound_files[file->hash % ARRAY_SIZE(store->sound_files)];
}

/* -EBADMSG unless the open file is the one that @file describes. */
static int verify(struct store *store, const struct store_upload *opened,
		  const struct store_file *file, struct diag *diag)
{
	uint64_t before = fingerprint(opened->path, file);
	struct store_file found = { 0 };
	int ret = measure(opened, &found, diag);
	bool is_sound = ret == 0 && found.bytes == file->bytes && found.hash == file->hash;

	*sound_slot(store, file) = is_sound ? before : 0;
	if (ret < 0 || is_sound)
		return ret;
	return diag_fail(diag, -EBADMSG, "its stored file is damaged: the checksum is wrong");
}

/* Gives a synced file its lasting name. If that is taken, it is by the same contents. */
static int install(struct store *store, const struct store_upload *upload, const struct id *binary,
		   uint64_t hash, struct diag *diag)
{
	struct file_name name = file_name(binary, hash);
	int ret = make_folder(store->files_dir, diag), folder, parent;

	if (ret < 0)
		return ret;
	folder = open(store->files_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder < 0)
		return diag_errno(diag, "cannot open %s", store->files_dir);
	/* The folder itself may be new, so its own name is synced too. */
	parent = openat(folder, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (parent < 0 ||
	    (linkat(AT_FDCWD, upload->path, folder, name.text, 0) < 0 && errno != EEXIST))
		ret = diag_errno(diag, "cannot create %s/%s", store->files_dir, name.text);
	else if (store->use != SQL_SCRATCH && (fsync(folder) < 0 || fsync(parent) < 0))
		ret = diag_errno(diag, "cannot sync %s", store->files_dir);
	if (parent >= 0)
		close(parent);
	close(folder);
	return ret;
}

static int sync_file(const struct store_upload *upload, struct diag *diag)
{
	return fsync(upload->fd) < 0 ? diag_errno(diag, "cannot write %s", upload->path) : 0;
}

struct chunk_sink {
	struct sql *sql;
	const struct store_file_info *info;
};

static int insert_chunk(void *context, const void *data, size_t length, off_t offset)
{
	struct chunk_sink *sink = context;

	sql_run(sink->sql,
		"INSERT INTO chunks (binary_id, role, start, data) VALUES ($1, $2, $3, $4)",
		sql_text(sink->info->id.text), sql_int(sink->info->role), sql_int(offset),
		sql_blob(data, length));
	return sink->sql->error;
}

static void replace_chunks(struct sql *sql, const struct store_upload *upload,
			   const struct store_file_info *info)
{
	struct chunk_sink sink = { sql, info };

	sql_run(sql, "DELETE FROM chunks WHERE binary_id = $1 AND role = $2",
		sql_text(info->id.text), sql_int(info->role));
	if (!sql->error)
		sql_check(sql, read_chunks(upload, CHUNK_BYTES, insert_chunk, &sink, sql->diag));
}

static void copy_name(char out[static STORE_NAME_SIZE], const char *name)
{
	snprintf(out, STORE_NAME_SIZE, "%s", name ? name : "");
	text_sanitize(out);
}

int files_add(struct store *store, const struct store_upload *upload,
	      const struct store_file_info *info, const struct store_file *file, struct diag *diag)
{
	struct store_name name = { info->id, STORE_FILE_NAME, "" },
			  soname = { info->id, STORE_SONAME, "" };
	int ret = store->use == SQL_SCRATCH ? 0 : sync_file(upload, diag);
	struct sql sql;
	bool is_taken;

	if (ret < 0)
		return ret;
	copy_name(name.text, info->name);
	copy_name(soname.text, info->soname);
	sql = sql_begin(store->db, SQL_APPEND, diag);
	sql_query(
		&sql,
		"INSERT INTO files (binary_id, role, rank, bytes, hash, added, name, soname, code_hash)"
		" VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $10)"
		" ON CONFLICT (binary_id, role) DO UPDATE"
		" SET rank = $3, bytes = $4, hash = $5, added = $6, name = $7, soname = $8, code_hash = $10"
		" WHERE files.role = $9 AND files.rank < $3 RETURNING 1",
		sql_text(info->id.text), sql_int(info->role), sql_int(info->rank),
		sql_uint(file->bytes), sql_uint(file->hash), sql_int(file->added),
		sql_text(name.text), sql_text(soname.text), sql_int(STORE_COMPANION),
		sql_uint(info->code_hash));
	is_taken = sql_next(&sql);
	name_table_add(&sql, &name, file->added);
	name_table_add(&sql, &soname, file->added);
	if (is_taken)
		sql_check(&sql, install(store, upload, &info->id, file->hash, diag));
	if (is_taken && store->is_shared)
		replace_chunks(&sql, upload, info);
	return sql_end(&sql) < 0 ? sql.error : is_taken;
}

int store_add_file(struct store *store, struct store_upload *upload,
		   const struct store_file_info *info, struct diag *diag)
{
	struct store_file file = { .added = time(NULL) };
	int ret = measure(upload, &file, diag);

	if (ret < 0)
		return ret;
	if (!file.bytes)
		return diag_fail(diag, -EINVAL, "the file is empty");
	ret = files_add(store, upload, info, &file, diag);
	if (ret > 0)
		*sound_slot(store, &file) = fingerprint(upload->path, &file);
	/* A companion that gave way, or the file of a failed commit, is still there. */
	if (ret < 0 || (ret > 0 && info->role == STORE_COMPANION))
		store->wants_full_round = true;
	return ret;
}

int store_describe_file(struct store *store, const struct store_binary *binary,
			enum store_role role, struct diag *diag)
{
	const struct store_file *file = &binary->files[role];
	struct sql sql = sql_begin(store->db, SQL_APPEND, diag);

	sql_run(&sql,
		"UPDATE files SET rank = $1, code_hash = $2"
		" WHERE binary_id = $3 AND role = $4 AND hash = $5",
		sql_int(file->rank), sql_uint(file->code_hash), sql_text(binary->id.text),
		sql_int(role), sql_uint(file->hash));
	return sql_end(&sql);
}

static int fetch_chunks(struct store *store, const struct store_binary *binary,
			enum store_role role, const struct store_upload *upload, struct diag *diag)
{
	struct sql sql = sql_begin(store->db, SQL_READ, diag);

	for (uint64_t start = 0, before; start < binary->files[role].bytes && !sql.error;) {
		sql_query(&sql,
			  "SELECT data FROM chunks JOIN files USING (binary_id, role)"
			  " WHERE binary_id = $1 AND role = $2 AND start >= $3 AND hash = $4"
			  " ORDER BY start LIMIT $5",
			  sql_text(binary->id.text), sql_int(role), sql_uint(start),
			  sql_uint(binary->files[role].hash), sql_int(FETCH_CHUNKS));
		for (before = start; sql_next(&sql);) {
			size_t length;
			const void *data = sql_get_blob(&sql, 0, &length);

			if (file_write_all(upload->fd, data, length) < 0)
				sql.error = diag_errno(diag, "cannot write %s", upload->path);
			start += length;
		}
		if (start == before)
			sql_fail(&sql, -ENOENT, "its stored file is gone");
	}
	return sql_end(&sql);
}

/* Leaves *out closed if it fails. */
static int open_local(struct store *store, const struct store_binary *binary, enum store_role role,
		      struct store_upload *out, struct diag *diag)
{
	char *path = local_path(store, binary, role);
	int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	int ret;

	if (fd < 0) {
		ret = path ? diag_errno(diag, "cannot open %s", path) : diag_nomem(diag);
		free(path);
		return ret;
	}
	*out = (struct store_upload){ .fd = fd, .path = path };
	ret = verify(store, out, &binary->files[role], diag);
	if (ret == -EBADMSG && store->is_shared)
		unlink(path);
	else if (ret == -EBADMSG)
		diag_set(diag, "%s is damaged; remove it, restart lbrd and add the file again",
			 path);
	if (ret < 0)
		files_close(out);
	return ret;
}

/* Makes a local copy of a file that is in PostgreSQL. */
static int fetch_and_open(struct store *store, const struct store_binary *binary,
			  enum store_role role, struct store_upload *out, struct diag *diag)
{
	struct store_upload copy;
	int ret = store_upload_open(store, &copy, diag);

	if (ret < 0)
		return ret;
	ret = fetch_chunks(store, binary, role, &copy, diag);
	if (ret < 0)
		goto out;
	ret = verify(store, &copy, &binary->files[role], diag);
	if (ret < 0)
		goto out;
	ret = sync_file(&copy, diag);
	if (ret < 0)
		goto out;
	ret = install(store, &copy, &binary->id, binary->files[role].hash, diag);
out:
	store_upload_close(&copy);
	return ret < 0 ? ret : open_local(store, binary, role, out, diag);
}

int files_open(struct store *store, const struct store_binary *binary, enum store_role role,
	       struct store_upload *out, struct diag *diag)
{
	int ret = open_local(store, binary, role, out, diag);

	if (store->is_shared && (ret == -ENOENT || ret == -EBADMSG))
		ret = fetch_and_open(store, binary, role, out, diag);
	/* A full round drops the row of a lost file, so that it can be uploaded again. */
	if (ret == -ENOENT)
		store->wants_full_round = true;
	return ret < 0 ? diag_wrap(diag, ret, "binary %s", binary->id.text) : 0;
}

int store_file_path(struct store *store, const struct store_binary *binary, enum store_role role,
		    char **out, struct diag *diag)
{
	static const struct timespec used_now[] = { { .tv_nsec = UTIME_NOW },
						    { .tv_nsec = UTIME_OMIT } };
	const struct store_file *file = &binary->files[role];
	char *path = local_path(store, binary, role);
	struct store_upload opened = { 0 };
	uint64_t current;
	int ret = 0;

	if (!path)
		return diag_nomem(diag);
	/* The cache keeps the files that were used last. */
	if (store->is_shared)
		utimensat(AT_FDCWD, path, used_now, 0);
	current = fingerprint(path, file);
	if (!current || current != *sound_slot(store, file))
		ret = files_open(store, binary, role, &opened, diag);
	files_close(&opened);
	if (ret < 0)
		free(path);
	else
		*out = path;
	return ret;
}

struct local_file {
	struct file_name name; /* first, so that it is the key */
	int64_t used;
	uint64_t bytes;
	bool is_named;
};

VEC_STRUCT(local_files, struct local_file);

static int compare_names(const void *a, const void *b)
{
	return strcmp(((const struct file_name *)a)->text, ((const struct file_name *)b)->text);
}

DEFINE_FALLING_ORDER(compare_recency, struct local_file, used)

static int list_folder(DIR *folder, struct local_files *out)
{
	for (struct dirent *entry = readdir(folder); entry; entry = readdir(folder)) {
		struct local_file file = { 0 };
		size_t length = strlen(entry->d_name);
		struct stat status;

		if (length >= sizeof(file.name.text) ||
		    fstatat(dirfd(folder), entry->d_name, &status, 0) < 0 ||
		    !S_ISREG(status.st_mode))
			continue;
		memcpy(file.name.text, entry->d_name, length);
		file.used = status.st_atime;
		file.bytes = (uint64_t)status.st_size;
		if (vec_push(out, file) < 0)
			return -ENOMEM;
	}
	vec_sort(out, compare_names);
	return 0;
}

static void mark_named(struct sql *sql, struct local_files *files)
{
	sql_query(sql, "SELECT binary_id, hash FROM files");
	while (files->count && sql_next(sql)) {
		struct local_file *file;
		struct file_name name;
		struct id binary;

		sql_copy_text(sql, 0, binary.text, sizeof(binary.text));
		name = file_name(&binary, sql_get_uint(sql, 1));
		file = vec_find(files, &name, compare_names);
		if (file)
			file->is_named = true;
	}
}

/* Returns whether it removed any. */
static bool remove_unwanted(struct store *store, DIR *folder, struct local_files *files)
{
	uint64_t limit = store->is_shared ? store_policy(store).binary_cache_bytes : 0;
	uint64_t bytes = 0;
	bool has_removed = false;

	vec_sort(files, compare_recency);
	vec_foreach (file, files) {
		bytes += file->is_named ? file->bytes : 0;
		if (!file->is_named ||
		    (limit && bytes > limit && file->used < time(NULL) - CACHE_GRACE_S))
			has_removed |= unlinkat(dirfd(folder), file->name.text, 0) == 0;
	}
	return has_removed;
}

int files_remove_unwanted(struct store *store, struct diag *diag)
{
	DIR *folder = opendir(store->files_dir);
	struct local_files files = { 0 };
	bool has_removed;
	struct sql sql;

	if (!folder)
		return errno == ENOENT ? 0 : diag_errno(diag, "cannot read %s", store->files_dir);
	/* Being SQLite's only writer keeps out a file that has its name and not yet its row. */
	sql = sql_begin(store->db, store->is_shared ? SQL_READ : SQL_DELETE, diag);
	sql_allocated(&sql, list_folder(folder, &files) == 0);
	mark_named(&sql, &files);
	has_removed = !sql.error && remove_unwanted(store, folder, &files);
	vec_free(&files);
	closedir(folder);
	sql_end(&sql);
	if (has_removed && store->on_files_removed)
		store->on_files_removed(store->on_files_removed_context);
	return sql.error;
}

static bool is_lost(struct store *store, const struct store_binary *binary, enum store_role role)
{
	char *path = local_path(store, binary, role);
	bool lost = path && access(path, F_OK) < 0 && errno == ENOENT;

	free(path);
	return lost;
}

static int forget_if_lost(struct store *store, const struct store_binary *binary,
			  enum store_role role, void *context UNUSED, struct diag *diag)
{
	struct sql sql;

	if (!is_lost(store, binary, role))
		return 0;
	sql = sql_begin(store->db, SQL_DELETE, diag);
	/* It may have been forgotten and uploaded again before the write began. */
	if (is_lost(store, binary, role))
		sql_query(&sql,
			  "DELETE FROM files WHERE binary_id = $1 AND role = $2 AND hash = $3"
			  " RETURNING 1",
			  sql_text(binary->id.text), sql_int(role),
			  sql_uint(binary->files[role].hash));
	if (sql_next(&sql))
		log_warn("a file of binary %s is gone from %s; add it again", binary->id.text,
			 store->files_dir);
	return sql_end(&sql);
}

int files_forget_lost(struct store *store, struct diag *diag)
{
	return store->is_shared ? 0 : files_for_each(store, forget_if_lost, NULL, diag);
}

void store_on_files_removed(struct store *store, void (*notify)(void *context), void *context)
{
	store->on_files_removed = notify;
	store->on_files_removed_context = context;
}
