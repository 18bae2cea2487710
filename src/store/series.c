#include "store/series.h"

#define SELECT_SERIES "SELECT id, binary_id, labels, kind, event FROM series "
#define IN_ORDER " ORDER BY binary_id, labels, kind % 256, event, kind"

/* Returns the id of the last row, wanted or not, or 0. */
static int64_t take_series(struct sql *sql, const struct labels *wanted,
			   struct store_series_list *out)
{
	int64_t last = 0;

	while (sql_next(sql)) {
		struct store_series series = { .id = sql_get_int(sql, 0) };
		struct labels labels;

		last = series.id;
		sql_copy_text(sql, 2, labels.text, sizeof(labels.text));
		if (wanted && !labels_match(&labels, wanted))
			continue;
		sql_copy_text(sql, 1, series.key.binary.text, sizeof(series.key.binary.text));
		series.key.kind = (uint8_t)sql_get_int(sql, 3);
		series.key.rate = (uint8_t)(sql_get_uint(sql, 3) >> 8);
		sql_copy_text(sql, 4, series.key.event, sizeof(series.key.event));
		series.labels = strdup(labels.text);
		if (!series.labels || vec_push(out, series) < 0) {
			free(series.labels);
			sql_allocated(sql, false);
		}
	}
	return last;
}

struct labels series_wanted_labels(struct sql *sql, const struct store_selection *selection)
{
	struct labels wanted = { 0 };

	if (selection->labels && !sql->error)
		sql_check(sql, labels_parse(selection->labels, &wanted, sql->diag));
	return wanted;
}

void series_select(struct sql *sql, const struct store_selection *selection,
		   struct store_series_list *out)
{
	struct labels wanted = series_wanted_labels(sql, selection);

	sql_query(sql, SELECT_SERIES "WHERE binary_id BETWEEN $1 AND $2" IN_ORDER,
		  SELECTED_IDS(selection));
	take_series(sql, &wanted, out);
}

void series_select_binaries(struct sql *sql, const struct store_selection *selection,
			    const struct id *ids, size_t count, struct store_series_list *out)
{
	struct labels wanted = series_wanted_labels(sql, selection);
	struct id_list list = { 0 };

	id_list_query_binaries(sql, &list, SELECT_SERIES "WHERE binary_id = $1" IN_ORDER, ids,
			       count);
	take_series(sql, &wanted, out);
	id_list_free(&list);
}

int64_t series_select_after(struct sql *sql, const struct store_selection *selection, int64_t after,
			    struct store_series_list *out)
{
	struct labels wanted = series_wanted_labels(sql, selection);

	sql_query(sql, SELECT_SERIES "WHERE id > $1 ORDER BY id LIMIT $2", sql_int(after),
		  sql_int(SERIES_AT_ONCE));
	return take_series(sql, &wanted, out);
}

void series_select_ids(struct sql *sql, struct id_list *ids, struct store_series_list *out)
{
	sql_query(sql, SELECT_SERIES "WHERE id = ANY($1)", id_list_value(ids));
	take_series(sql, NULL, out);
}

void store_series_list_free(struct store_series_list *list)
{
	vec_foreach (series, list)
		free(series->labels);
	vec_free(list);
}
