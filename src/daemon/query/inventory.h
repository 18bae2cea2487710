/* inventory.h - what the store holds of each binary: its files, its series and their totals.
 *
 * The store lists binaries and series apart. An inventory joins the two for the JSON listings, and
 * can then put the result into the form that the pages show. Start with a zeroed inventory, and
 * call inventory_free() whatever the result.
 */
#pragma once

#include "daemon/query/selection.h"
#include "pages/page.h"

struct inventory_item {
	const struct store_binary *stored;
	unsigned parts;			 /* that its files have together: a mask of enum part */
	struct store_series_list series; /* those that are selected; borrowed */
	struct store_totals totals;
	bool is_bare;		    /* only the build-id of variants, whose name it takes */
	struct store_totals shared; /* of a variant: what was sent under that build-id */
};

struct inventory {
	/* Where the selection is narrowed, only the binaries that have traces in it. */
	VEC(struct inventory_item) items;

	/* For the pages. The latest to get a batch comes first. */
	VEC(struct page_binary) binaries;
	size_t total_count;	       /* with those beyond the limit */
	struct page_timeline timeline; /* of all */

	struct store_binary_list stored;
	struct store_series_list series;
};

/* Fills in `items` with one binary, which is -ENOENT if it is unknown. */
int inventory_list(struct inventory *inventory, struct store *store,
		   const struct selection *selection, const struct id *id, struct diag *diag);

/* Adds the next few thousand binaries, in the order of ids, and moves *after past them. It starts
 * empty. Returns 1, or 0 at the end. */
int inventory_list_after(struct inventory *inventory, struct store *store,
			 const struct selection *selection, struct id *after, struct diag *diag);

/* Fills in `items`, and what the pages need, for the @limit latest binaries or, if there is an @id,
 * for that and its relatives. BOLT's input need not be stored if its variants are. */
int inventory_read(struct inventory *inventory, struct store *store,
		   const struct selection *selection, const struct id *id, size_t limit,
		   struct diag *diag);
void inventory_free(struct inventory *inventory);
