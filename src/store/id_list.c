#include "store/id_list.h"

struct id_place {
	int64_t id;
	size_t index;
};

DEFINE_RISING_ORDER(compare_ids, struct id_place, id)

void id_list_add(struct sql *sql, struct id_list *list, int64_t id)
{
	struct id_place place = { id, list->values.count };

	sql_allocated(sql, vec_push(&list->values, sql_int(id)) == 0 &&
				   vec_push(&list->places, place) == 0);
}

struct sql_value id_list_value(struct id_list *list)
{
	vec_sort(&list->places, compare_ids);
	return sql_list(list->values.items, list->values.count);
}

bool id_list_next(struct sql *sql, const struct id_list *list, size_t *index)
{
	while (sql_next(sql)) {
		struct id_place key = { .id = sql_get_int(sql, 0) };
		const struct id_place *place = vec_find(&list->places, &key, compare_ids);

		if (place) {
			*index = place->index;
			return true;
		}
		sql_fail(sql, -EBADMSG, "the store is damaged: an index leads to the wrong row");
	}
	return false;
}

void id_list_query_binaries(struct sql *sql, struct id_list *list, const char *query,
			    const struct id *ids, size_t count)
{
	for (size_t i = 0; i < count; i++)
		sql_allocated(sql, vec_push(&list->values, sql_text(ids[i].text)) == 0);
	sql_query(sql, query, id_list_value(list));
}

void id_list_free(struct id_list *list)
{
	vec_free(&list->values);
	vec_free(&list->places);
}
