/* maintain.c - the order of the background work.
 *
 * A round takes each step in turn. It tidies the series that have new segments, or all of them if
 * it is a sweep: one in each window, and one after a delete or a change of policy. A step that
 * fails is skipped, and comes up again in a later round.
 */
#include "store/forget.h"
#include "store/sweep.h"
#include "store/tidy.h"

static int start_round(struct store *store, int64_t now, struct diag *diag)
{
	struct round *round = &store->round;

	(void)diag;
	round->is_sweep = atomic_exchange(&store->wants_sweep, false) ||
			  now / STORE_WINDOW_S != round->swept_at / STORE_WINDOW_S;
	if (round->is_sweep) {
		round->swept_at = now;
		admissions_clear(&store->admissions);
	}
	return 0;
}

/* PostgreSQL may commit a lower id after a higher one. The next sweep makes up for that. */
static int find_series(struct store *store, int64_t now, struct diag *diag)
{
	struct sql sql = sql_begin(store->db, SQL_READ, diag);
	struct round *round = &store->round;
	int64_t last_segment;

	(void)now;
	sql_query(&sql, "SELECT max(id) FROM runs");
	last_segment = sql_next_int(&sql);
	if (round->is_sweep)
		sql_query(&sql, "SELECT id FROM series");
	else
		sql_query(&sql, "SELECT DISTINCT series + 0 FROM runs WHERE id > $1",
			  sql_int(round->last_segment));
	while (sql_next(&sql))
		sql_allocated(&sql, vec_push(&round->series, sql_get_int(&sql, 0)) == 0);
	if (sql_end(&sql) < 0)
		return sql.error;
	round->is_busy = last_segment > round->last_segment;
	round->last_segment = MAX(round->last_segment, last_segment);
	return 0;
}

static int tidy_next(struct store *store, int64_t now, struct diag *diag)
{
	struct round *round = &store->round;
	int ret;

	if (!round->series.count)
		return 0;
	ret = tidy_series(store, round->series.items[round->series.count - 1], now, round->is_sweep,
			  diag);
	if (ret <= 0)
		round->series.count--;
	/* The other series would only meet these too. */
	if (ret == -EAGAIN || ret == -ENOSPC)
		round->series.count = 0;
	return ret < 0 ? ret : round->series.count > 0;
}

static int apply_retention(struct store *store, int64_t now, struct diag *diag)
{
	return store->round.is_sweep || store->round.is_busy ? forget_by_retention(store, now, diag)
							     : 0;
}

static int sweep_files(struct store *store, int64_t now, struct diag *diag)
{
	int ret;

	(void)now;
	if (!store->round.is_sweep)
		return 0;
	ret = sweep_rows(store, diag);
	return ret < 0 ? ret : sweep_folder(store, diag);
}

static int reclaim_space(struct store *store, int64_t now, struct diag *diag)
{
	(void)now;
	return sql_reclaim(store->db, store->round.is_sweep || !store->round.is_busy, diag);
}

/* Each gives 1 to be called again. */
static int (*const steps[])(struct store *store, int64_t now, struct diag *diag) = {
	start_round, apply_retention,	find_series,   tidy_next,
	sweep_files, forget_old_tokens, reclaim_space,
};

int store_maintain(struct store *store, int64_t now, struct diag *diag)
{
	struct round *round = &store->round;
	int ret = steps[round->step](store, now, diag);

	if (ret == 0 || (ret < 0 && (steps[round->step] != tidy_next || !round->series.count)))
		round->step = (round->step + 1) % ARRAY_SIZE(steps);
	return ret < 0 ? ret : round->step != 0;
}
