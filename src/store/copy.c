#include "store/copy.h"

#include "store/files.h"
#include "store/rows.h"

enum {
	TOKENS_AT_ONCE = 16384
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

int copy_store(struct store *from, struct store *to, struct diag *diag)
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
