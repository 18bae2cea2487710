#include "store/copy.h"

#include "base/random.h"
#include "store/fetch.h"
#include "store/files.h"
#include "store/loss_table.h"
#include "store/name_table.h"
#include "store/overlap.h"

enum {
	TOKENS_AT_ONCE = 65536
};

struct copy {
	struct sql source;
	struct store *to;
	size_t refused;	     /* binaries */
	struct diag refusal; /* of the first */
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
	struct store_file_info info = { binary->id,   role,	      file->rank,
					binary->name, binary->soname, file->code_hash };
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

/* Gives the segments of format 1, whose binaries are @range, an epoch that means the same in any
 * store. Those of a binary that was ever copied here may be any store's. */
static void name_old_epochs(struct sql *sql, const struct store_selection *range,
			    struct segment_rows *rows)
{
	VEC(struct id) imported = { 0 };
	int64_t own;

	sql_query(sql, "SELECT identity FROM lbrd");
	own = EPOCH_UNKNOWN - 1 - (int64_t)((uint64_t)sql_next_int(sql) >> 2);
	sql_query(sql, "SELECT binary_id FROM imports WHERE binary_id BETWEEN $1 AND $2 ORDER BY 1",
		  SELECTED_IDS(range));
	while (sql_next(sql)) {
		struct id id;

		sql_copy_text(sql, 0, id.text, sizeof(id.text));
		sql_allocated(sql, vec_push(&imported, id) == 0);
	}
	vec_foreach (row, rows) {
		if (row->epoch != EPOCH_FORMAT_1)
			continue;
		row->epoch = own;
		if (vec_find(&imported, &row->series->key.binary, id_compare))
			row->epoch = EPOCH_UNKNOWN;
	}
	vec_free(&imported);
}

/* Takes the rows of @binary from *next on, and passes over those of binaries before it. */
static struct segment_rows rows_of(const struct segment_rows *rows, const struct id *binary,
				   size_t *next)
{
	struct segment_rows own = { 0 };

	for (; *next < rows->count; ++*next) {
		int order = id_compare(&rows->items[*next].series->key.binary, binary);

		if (order > 0)
			break;
		if (order == 0 && !own.count++)
			own.items = &rows->items[*next];
	}
	return own;
}

static void plan_missing(struct copy *copy, const struct segment_rows *offered,
			 const struct segment_rows *held, struct segment_rows *plan)
{
	for (size_t next = 0, next_held = 0; next < offered->count && !copy->source.error;) {
		const struct id *binary = &offered->items[next].series->key.binary;
		struct segment_rows source = rows_of(offered, binary, &next);
		struct segment_rows target = rows_of(held, binary, &next_held);
		struct diag diag;
		int ret = overlap_find_missing(&source, &target, plan, &diag);

		if (ret != -EEXIST)
			sql_allocated(&copy->source, ret == 0);
		else if (!copy->refused++)
			copy->refusal = diag;
	}
}

/* @series are all those of some binaries. Sums are left out: they are soon made again. */
static void copy_binaries(struct copy *copy, const struct store_series *series, size_t count)
{
	const struct store_selection range = { .binary = &series[0].key.binary,
					       .last_binary = &series[count - 1].key.binary };
	struct sql *source = &copy->source;
	struct sql target = sql_begin(copy->to->db, SQL_REWRITE, source->diag);
	struct segment_rows offered = { 0 }, held = { 0 };
	struct store_series_list held_series = { 0 };
	struct fetcher fetcher = { .sql = source };

	series_select(&target, &range, &held_series);
	rows_select(&target, held_series.items, held_series.count, &range, &held);
	name_old_epochs(&target, &range, &held);
	sql_check(source, target.error);
	rows_select(source, series, count, &range, &offered);
	name_old_epochs(source, &range, &offered);
	plan_missing(copy, &offered, &held, &fetcher.plan);
	for (size_t i = 0; i < fetcher.plan.count && !target.error; i++) {
		struct segment data = { 0 };

		sql_check(&target, fetcher_take(&fetcher, &fetcher.plan.items[i], &data));
		row_insert(&target, &fetcher.plan.items[i], data);
		free((void *)data.data);
	}
	sql_check(source, sql_end(&target));
	fetcher_clear(&fetcher);
	vec_free(&offered);
	vec_free(&held);
	store_series_list_free(&held_series);
}

static void copy_segments(struct copy *copy)
{
	struct store_series_list list = { 0 };

	series_select(&copy->source, &(struct store_selection){ 0 }, &list);
	for (size_t first = 0, end; first < list.count && !copy->source.error; first = end) {
		end = MIN(first + SERIES_AT_ONCE, list.count);
		while (end < list.count &&
		       id_equal(&list.items[end].key.binary, &list.items[end - 1].key.binary))
			end++;
		copy_binaries(copy, list.items + first, end - first);
	}
	store_series_list_free(&list);
}

/* Fixes the snapshot of @source at the very end of an epoch, so that it holds all of that and
 * nothing of the next. */
static void end_epoch(struct sql *source)
{
	struct sql writer;
	uint64_t random = 0;

	if (!source->error)
		sql_check(source, random_bytes(&random, sizeof(random), source->diag));
	if (source->error)
		return;
	writer = sql_begin(source->db, SQL_DELETE, source->diag);
	sql_block_appends(&writer);
	sql_run(&writer, "UPDATE lbrd SET epoch = $1", sql_uint((random >> 2) + EPOCH_CURRENT + 1));
	sql_check(source, writer.error);
	sql_query(source, "SELECT epoch FROM lbrd");
	sql_next(source);
	sql_check(source, sql_end(&writer));
}

static int copy_names_and_losses(struct store *from, struct store *to, struct diag *diag)
{
	struct sql source = sql_begin(from->db, SQL_READ, diag), target;

	if (source.error)
		return sql_end(&source);
	target = sql_begin(to->db, SQL_APPEND, diag);
	name_table_copy(&source, &target);
	loss_table_copy(&source, &target);
	sql_check(&source, sql_end(&target));
	return sql_end(&source);
}

int copy_store(struct store *from, struct store *to, struct diag *diag)
{
	struct copy copy = { .source = sql_begin(from->db, SQL_READ, diag), .to = to };
	int ret;

	end_epoch(&copy.source);
	/* Tokens first, or a batch resent meanwhile could count beside its copy. */
	copy_tokens(&copy.source, to);
	copy_segments(&copy);
	ret = sql_end(&copy.source);
	if (ret < 0)
		return ret;
	/* Files later, so that none is missing that was there at the time of the snapshot. */
	ret = files_for_each(from, copy_file, to, diag);
	if (ret < 0)
		return ret;
	ret = copy_names_and_losses(from, to, diag);
	if (ret < 0 || !copy.refused)
		return ret;
	*diag = copy.refusal;
	return diag_wrap(diag, -EEXIST, "all is copied but the traces of %zu %s", copy.refused,
			 copy.refused == 1 ? "binary" : "binaries, such as");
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
	ret = store_attach(options, SQL_LIVE, &to, diag);
	if (ret < 0)
		goto out;
	ret = copy_store(from, to, diag);
out:
	store_close(to);
	store_close(from);
	return ret;
}
