/* inventory.h - what the store holds of each binary, in the form that the pages show. */
#pragma once

#include "daemon/query/selection.h"
#include "pages/page.h"

struct inventory {
	/* The latest to get a batch comes first. Where the selection is narrowed, only those that
	 * have traces in it. */
	VEC(struct page_binary) binaries;
	size_t total_count;	       /* with those beyond the limit */
	struct page_timeline timeline; /* of all */

	struct store_binary_list stored;
	struct store_series_list series;
};

/* Fills in the zeroed @inventory with up to @limit binaries or, given an @id, with that one, which
 * is -ENOENT if it is unknown. Call inventory_free() whatever the result. */
int inventory_read(struct inventory *inventory, struct store *store,
		   const struct selection *selection, const struct id *id, size_t limit,
		   struct diag *diag);
void inventory_free(struct inventory *inventory);
