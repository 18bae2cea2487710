/* check.c - reads all that is stored, reports what is damaged, and drops damaged sums. */
#include "base/log.h"
#include "store/fetch.h"
#include "store/files.h"

struct check {
	struct writer *report;
	uint64_t faults;
	struct segment_rows damaged_sums; /* their series are not kept */
};

static void add_fault(struct check *check, const char *text)
{
	writer_printable(check->report, text);
	writer_text(check->report, "\n");
	check->faults++;
}

/* Reports damage, and passes other failures on. */
static int note(struct check *check, int ret, const struct diag *diag)
{
	if (ret != -EBADMSG && ret != -ENOENT)
		return ret;
	add_fault(check, diag->text);
	return 0;
}

static void check_row(struct check *check, struct fetcher *fetcher, const struct segment_row *row)
{
	struct sql *sql = fetcher->sql;
	struct segment segment = { 0 };
	int ret = fetcher_take(fetcher, row, &segment);

	free((void *)segment.data);
	/* As a fault it would tell the operator to forget windows that are sound. */
	if (ret == -EBADMSG && !sql->error && !row->is_damaged && row->tier != TIER_WINDOW) {
		log_warn("%s; it is only a sum, and will be made again", sql->diag->text);
		sql_allocated(sql, vec_push(&check->damaged_sums, *row) == 0);
	} else if (!sql->error) {
		sql_check(sql, note(check, ret, sql->diag));
	}
}

static int drop_damaged_sums(struct check *check, struct store *store, struct diag *diag)
{
	struct sql sql = sql_begin(store->db, SQL_DELETE, diag);

	vec_foreach (sum, &check->damaged_sums)
		row_delete(&sql, sum);
	sql_end(&sql);
	store->wants_full_round = true;
	return note(check, sql.error, diag);
}

static int check_database(struct check *check, struct store *store, struct diag *diag)
{
	struct sql sql = sql_begin(store->db, SQL_READ, diag);
	const struct store_selection all = { 0 };
	struct store_series_list list = { 0 };
	struct fetcher fetcher = { .sql = &sql };

	for (sql_query_faults(&sql); sql_next(&sql);)
		if (strcmp(sql_get_text(&sql, 0), "ok") != 0)
			add_fault(check, sql_get_text(&sql, 0));
	sql_query(&sql, "SELECT 1 FROM runs WHERE series NOT IN (SELECT id FROM series) LIMIT 1");
	if (sql_next(&sql))
		add_fault(check, "some segments belong to no series");
	series_select(&sql, &all, &list);
	for (size_t first = 0; first < list.count; first += SERIES_AT_ONCE) {
		rows_scan(&sql, list.items + first, MIN(list.count - first, SERIES_AT_ONCE), &all,
			  &fetcher.plan);
		for (size_t i = 0; i < fetcher.plan.count && !sql.error; i++)
			check_row(check, &fetcher, &fetcher.plan.items[i]);
		fetcher_clear(&fetcher);
	}
	store_series_list_free(&list);
	return note(check, sql_end(&sql), diag);
}

static int check_file(struct store *store, const struct store_binary *binary, enum store_role role,
		      void *check, struct diag *diag)
{
	struct store_upload opened = { 0 };
	int ret = files_open(store, binary, role, &opened, diag);

	files_close(&opened);
	return note(check, ret, diag);
}

int store_check(struct store *store, struct writer *report, struct diag *diag)
{
	struct check check = { .report = report };
	int ret = check_database(&check, store, diag);

	if (ret < 0)
		goto out;
	ret = check.damaged_sums.count ? drop_damaged_sums(&check, store, diag) : 0;
	if (ret < 0)
		goto out;
	ret = note(&check, files_for_each(store, check_file, &check, diag), diag);
out:
	vec_free(&check.damaged_sums);
	if (ret < 0 || !check.faults)
		return ret;
	return diag_fail(diag, -EBADMSG, "the store is damaged: %" PRIu64 " fault%s", check.faults,
			 plural(check.faults));
}
