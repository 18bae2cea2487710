/* id_list.h - asks for the rows of many ids at once, and tells which id each row answers.
 *
 * The query says `= ANY($1)`, and has the id as its first column. A zeroed list is empty.
 */
#pragma once

#include "base/vec.h"
#include "store/sql.h"
#include "trace/set.h"

struct id_list {
	VEC(struct sql_value) values;
	VEC(struct id_place) places;
};

/* The ids must differ. */
void id_list_add(struct sql *sql, struct id_list *list, int64_t id);

struct sql_value id_list_value(struct id_list *list);

/* Like sql_next(). *index says how many ids were added before that of the row. */
bool id_list_next(struct sql *sql, const struct id_list *list, size_t *index);

/* Starts a query that runs once with each of the binaries @ids as $1. The list must be empty. */
void id_list_query_binaries(struct sql *sql, struct id_list *list, const char *query,
			    const struct id *ids, size_t count);

void id_list_free(struct id_list *list);
