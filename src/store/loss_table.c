#include "store/loss_table.h"

#include "base/hash.h"
#include "store/series.h"
#include "store/window.h"

enum {
	MAX_AGE_DAYS = 30,
	MAX_ROWS = 1000000,
};

#define INSERT_LOSS \
	"INSERT INTO losses (id, time, binary_id, name, labels, reason, samples, epoch) "

#define LOSS_VALUES(loss) \
	sql_uint(hash_loss(loss)), sql_int(window_around((loss)->time, HOUR_S).since), \
		sql_text((loss)->binary.text), sql_text((loss)->name), sql_text((loss)->labels), \
		sql_text((loss)->reason), sql_uint((loss)->samples)

static uint64_t hash_loss(const struct store_loss *loss)
{
	const char *const texts[] = { loss->binary.text, loss->name, loss->labels, loss->reason };
	uint64_t hash = (uint64_t)(loss->time / HOUR_S);

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		hash = hash_text(hash, texts[i]);
	return hash;
}

static int compare_losses(const void *a, const void *b)
{
	uint64_t left = hash_loss(a), right = hash_loss(b);

	return COMPARE(left, right);
}

void loss_table_add(struct sql *sql, struct store_loss_list *losses)
{
	vec_sort(losses, compare_losses);
	vec_foreach (loss, losses)
		sql_run(sql,
			INSERT_LOSS
			"VALUES ($1, $2, $3, $4, $5, $6, $7, (SELECT epoch FROM lbrd))"
			" ON CONFLICT (time, id, epoch) DO UPDATE SET samples = losses.samples + $7",
			LOSS_VALUES(loss));
}

static struct store_loss take_loss(struct sql *sql)
{
	struct store_loss loss = { .time = sql_get_int(sql, 4), .samples = sql_get_uint(sql, 5) };

	sql_copy_text(sql, 0, loss.binary.text, sizeof(loss.binary.text));
	sql_copy_text(sql, 1, loss.name, sizeof(loss.name));
	sql_copy_text(sql, 2, loss.labels, sizeof(loss.labels));
	sql_copy_text(sql, 3, loss.reason, sizeof(loss.reason));
	return loss;
}

int store_list_losses(struct store *store, const struct store_selection *selection,
		      struct store_loss_list *out, struct diag *diag)
{
	struct sql sql = sql_begin(store->db, SQL_READ, diag);
	struct labels wanted = series_wanted_labels(&sql, selection);
	struct store_loss_list losses = { 0 };

	sql_query(&sql,
		  "SELECT binary_id, name, labels, reason, max(time), CAST(sum(samples) AS BIGINT)"
		  " FROM losses WHERE binary_id BETWEEN $1 AND $2 AND time > $3 AND time < $4"
		  " GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4",
		  SELECTED_IDS(selection), sql_int(selection->since - HOUR_S),
		  sql_int(selected_until(selection)));
	while (sql_next(&sql)) {
		struct store_loss loss = take_loss(&sql);
		struct labels labels = labels_from_stored(loss.labels);

		if (labels_match(&labels, &wanted))
			sql_allocated(&sql, vec_push(&losses, loss) == 0);
	}
	if (sql_end(&sql) < 0)
		vec_free(&losses);
	else
		*out = losses;
	return sql.error;
}

void loss_table_copy(struct sql *source, struct sql *target)
{
	sql_query(source,
		  "SELECT binary_id, name, labels, reason, time, samples, epoch FROM losses");
	while (!target->error && sql_next(source)) {
		struct store_loss loss = take_loss(source);

		sql_run(target,
			INSERT_LOSS
			"VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (time, id, epoch)"
			" DO UPDATE SET samples = $7 WHERE losses.samples < $7",
			LOSS_VALUES(&loss), sql_int(sql_get_int(source, 6)));
	}
}

void loss_table_forget(struct sql *sql, const struct id *binary)
{
	sql_run(sql, "DELETE FROM losses WHERE binary_id = $1", sql_text(binary->text));
}

void loss_table_trim(struct sql *sql, int64_t now)
{
	sql_run(sql, "DELETE FROM losses WHERE time < $1", sql_int(now - MAX_AGE_DAYS * DAY_S));
	sql_run(sql,
		"DELETE FROM losses WHERE time <= (SELECT time FROM losses ORDER BY time DESC LIMIT 1 OFFSET $1)",
		sql_int(MAX_ROWS));
}
