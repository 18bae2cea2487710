/* loss_table.h - the samples that hosts lost, summed by the hour.
 *
 * Each epoch of the store (rows.h) has sums of its own. Those only grow, so of two copies of one
 * the larger is right. The calls fail their transaction.
 */
#pragma once

#include "store/internal.h"

/* Sorts them first. */
void loss_table_add(struct sql *sql, struct store_loss_list *losses);

void loss_table_copy(struct sql *source, struct sql *target);
void loss_table_forget(struct sql *sql, const struct id *binary);

/* Deletes those that are too old, or too many. */
void loss_table_trim(struct sql *sql, int64_t now);
