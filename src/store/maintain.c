/* maintain.c - the order of the store's background work.
 *
 * A round takes each step in turn, a bounded piece for each call. An ordinary round compacts only
 * the series that have new segments. A full round looks at every series and at the files; there is
 * one in each window, and one after a delete or a change of policy. A step that fails is skipped,
 * and comes up again in a later round.
 */
#include "store/compact.h"
#include "store/events.h"
#include "store/files.h"
#include "store/forget.h"
#include "store/loss_table.h"
#include "store/name_table.h"
#include "store/quota.h"
#include "store/rows.h"
#include "store/window.h"

enum {
	/* Series are compacted together as long as they have no more rows than this. */
	ROWS_AT_ONCE = 32768
};

static int start_round(struct store *store, int64_t now, struct diag *diag)
{
	struct round *round = &store->round;

	round->is_full = atomic_exchange(&store->wants_full_round, false) ||
			 now / STORE_WINDOW_S != round->last_full_time / STORE_WINDOW_S;
	if (round->is_full)
		round->last_full_time = now;
	return round->is_full || !store->quota.is_loaded ? quota_load(store, false, diag) : 0;
}

/* True unless the series is one segment, in a window that is wide enough for its age. Windows that
 * end by $2 are due to be an hour wide, and those that end by $3 a day. */
#define MAY_NEED_WORK \
	"(SELECT count(*) <> 1 OR max(tier) > 0 OR (max(until) <= $2 AND max(until - since) < 3600)" \
	" OR (max(until) <= $3 AND max(until - since) < 86400) FROM runs WHERE runs.series = due.id)"

#define DUE_SERIES(from) \
	"SELECT id, (SELECT count(*) FROM runs WHERE runs.series = due.id) FROM " from " AS due" \
	" WHERE $1 = 1 OR " MAY_NEED_WORK

/* PostgreSQL may commit a lower id after a higher one. The next full round makes up for that. */
static int find_series(struct store *store, int64_t now, struct diag *diag)
{
	bool drops_labels = store_policy(store).drop_labels[0];
	struct sql sql = sql_begin(store->db, SQL_READ, diag);
	struct round *round = &store->round;
	int64_t last_segment;

	sql_query(&sql, "SELECT max(id) FROM runs");
	last_segment = sql_next_int(&sql);
	if (round->is_full)
		sql_query(&sql, DUE_SERIES("series"), sql_int(drops_labels), sql_int(now - DAY_S),
			  sql_int(now - WEEK_S));
	else
		sql_query(&sql,
			  DUE_SERIES("(SELECT DISTINCT series + 0 AS id FROM runs WHERE id > $4)"),
			  sql_int(drops_labels), sql_int(now - DAY_S), sql_int(now - WEEK_S),
			  sql_int(round->last_segment));
	while (sql_next(&sql)) {
		struct due_series due = { sql_get_int(&sql, 0), sql_get_uint(&sql, 1) };

		sql_allocated(&sql, vec_push(&round->series, due) == 0);
	}
	round->series_at_once = SERIES_AT_ONCE;
	if (sql_end(&sql) < 0)
		return sql.error;
	round->is_busy = last_segment > round->last_segment;
	round->last_segment = MAX(round->last_segment, last_segment);
	return 0;
}

/* How many series to take from the end of the round's list. */
static size_t group_size(const struct round *round)
{
	size_t limit = MIN(round->series.count, round->series_at_once), count = 0;

	for (uint64_t rows = 0; count < limit; count++) {
		rows += round->series.items[round->series.count - 1 - count].rows;
		if (count && rows > ROWS_AT_ONCE)
			break;
	}
	return count;
}

/* A group that is not done is halved, so a busy or damaged series holds up no other. */
static int compact_next(struct store *store, int64_t now, struct diag *diag)
{
	struct round *round = &store->round;
	size_t count = group_size(round);
	int ret;

	if (!count)
		return 0;
	ret = compact_series(store, &round->series.items[round->series.count - count], count, now,
			     round->is_full, diag);
	/* The other series would only meet these too. */
	if (ret == -EAGAIN || ret == -ENOSPC) {
		round->series.count = 0;
		return ret;
	}
	round->series_at_once = ret ? MAX(count / 2, 1) : MIN(2 * count, SERIES_AT_ONCE);
	if (ret > 0 || (ret < 0 && count > 1))
		return 1;
	round->series.count -= count;
	/* Work that lost a race is not needed. */
	return ret < 0 && ret != -ESTALE ? ret : round->series.count > 0;
}

static int apply_retention(struct store *store, int64_t now, struct diag *diag)
{
	return store->round.is_full || store->round.is_busy ? forget_by_retention(store, now, diag)
							    : 0;
}

static int reconcile_files(struct store *store, int64_t now UNUSED, struct diag *diag)
{
	int ret;

	if (!store->round.is_full)
		return 0;
	ret = files_forget_lost(store, diag);
	return ret < 0 ? ret : files_remove_unwanted(store, diag);
}

static int trim_tables(struct store *store, int64_t now, struct diag *diag)
{
	struct sql sql;

	if (!store->round.is_full)
		return 0;
	sql = sql_begin(store->db, SQL_DELETE, diag);
	name_table_trim(&sql);
	loss_table_trim(&sql, now);
	return sql_end(&sql);
}

static int reclaim_space(struct store *store, int64_t now UNUSED, struct diag *diag)
{
	return sql_reclaim(store->db, store->round.is_full || !store->round.is_busy, diag);
}

/* Each gives 1 to be called again. */
static int (*const steps[])(struct store *store, int64_t now, struct diag *diag) = {
	start_round,	 apply_retention,   find_series, compact_next,
	reconcile_files, forget_old_tokens, trim_tables, reclaim_space,
};

int store_maintain(struct store *store, int64_t now, struct diag *diag)
{
	struct round *round = &store->round;
	int ret = steps[round->step](store, now, diag);

	events_write_if_due(store);
	if (ret == 0 || (ret < 0 && (steps[round->step] != compact_next || !round->series.count)))
		round->step = (round->step + 1) % ARRAY_SIZE(steps);
	return ret < 0 ? ret : round->step != 0;
}
