/* name_table.h - the names that binaries were seen under, and the programs that they were given.
 *
 * A name is kept only while its binary has traces or a file, and a binary keeps its first 64. So
 * whatever limits those also limits these. The calls fail their transaction.
 */
#pragma once

#include "store/internal.h"

/* An empty name is none. */
void name_table_add(struct sql *sql, const struct store_name *name, int64_t added);

/* Sorts them first. */
void name_table_add_all(struct sql *sql, struct store_name_list *names, int64_t now);

void name_table_copy(struct sql *source, struct sql *target);
void name_table_forget(struct sql *sql, const struct id *binary);

/* Deletes some of those whose binary is gone. */
void name_table_trim(struct sql *sql);
