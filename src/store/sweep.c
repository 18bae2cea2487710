#include "store/sweep.h"

#include <dirent.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/log.h"
#include "base/path.h"
#include "store/files.h"

/* A cached file that was just handed out must still be there to be opened. */
enum {
	CACHE_GRACE_S = 60
};

struct local_file {
	struct file_name name; /* first, so that it is the key */
	int64_t used;
	uint64_t bytes;
	bool is_named;
};

struct local_files {
	struct local_file *items;
	size_t count, capacity;
};

static int compare_names(const void *a, const void *b)
{
	return strcmp(((const struct file_name *)a)->text, ((const struct file_name *)b)->text);
}

static int compare_recency(const void *a, const void *b)
{
	return COMPARE(((const struct local_file *)b)->used, ((const struct local_file *)a)->used);
}

static int list_folder(DIR *folder, struct local_files *out)
{
	for (struct dirent *entry; (entry = readdir(folder));) {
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
		file = bsearch(&name, files->items, files->count, sizeof(*file), compare_names);
		if (file)
			file->is_named = true;
	}
}

/* Returns whether it removed any. */
static bool remove_unwanted(struct store *store, DIR *folder, struct local_files *files)
{
	uint64_t limit = store->is_shared ? store_policy(store).limits.binary_cache_bytes : 0;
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

int sweep_folder(struct store *store, struct diag *diag)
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
	char *path =
		path_join(store->files_dir, file_name(&binary->id, binary->files[role].hash).text);
	bool lost = path && binary->files[role].bytes && access(path, F_OK) < 0 && errno == ENOENT;

	free(path);
	return lost;
}

static int drop_row(struct store *store, const struct store_binary *binary, enum store_role role,
		    struct diag *diag)
{
	struct sql sql = sql_begin(store->db, SQL_DELETE, diag);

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

int sweep_rows(struct store *store, struct diag *diag)
{
	struct store_binary_list binaries = { 0 };
	int ret = store->is_shared
			  ? 0
			  : store_list_binaries(store, STORE_MATCH_ALL, NULL, &binaries, diag);

	vec_foreach (binary, &binaries)
		for (enum store_role role = 0; role < STORE_ROLES && ret == 0; role++)
			if (is_lost(store, binary, role))
				ret = drop_row(store, binary, role, diag);
	vec_free(&binaries);
	return ret;
}

void store_on_files_removed(struct store *store, void (*notify)(void *context), void *context)
{
	store->on_files_removed = notify;
	store->on_files_removed_context = context;
}
