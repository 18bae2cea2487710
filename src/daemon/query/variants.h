/* variants.h - finds out which BOLTed variant ran, for traces that carry only its build-id.
 *
 * All variants of one input share that build-id, so the traces do not say which one they are of.
 * Their addresses do: on the wrong variant, many branches are impossible. So the traces are
 * resolved against each stored variant, first by a sample, and go to the one that they fit best.
 *
 * The traces of each label set and window are tested apart, so hosts that run one variant do not
 * spoil the traces of hosts that run another. That is slow for a long span, so a label set's sum
 * over many windows is tried first, and stands for them all if none can belong elsewhere. If one
 * can, the span is halved.
 */
#pragma once

#include "binary/binary.h"
#include "export/options.h"
#include "store/store.h"

/* A binary, and the traces that a request has collected for it. */
struct build {
	struct store_binary stored;
	const struct binary *binary;		 /* NULL if it is not open */
	const struct binary *original;		 /* BOLT's input, where that is needed */
	bool is_wanted;				 /* else it only competes for traces */
	struct trace_set traces[SHARES_MAX + 1]; /* by their group; see shares_group_of() */
	struct store_series_list series;	 /* sent under its id */
	struct store_totals shared; /* sent under its bare build-id, and found to fit it best */
	struct store_totals shared_kinds[2]; /* those of them with branches, and with samples */
	struct trace_key shared_key;	     /* what most of those are */
	struct diag problem;		     /* why it cannot be used; or empty */
	int error;
};

void build_free_traces(struct build *build);

/* Gives each part of @selection to the open variant that it fits best, with no more
 * misfits than @options allow. Adds the parts that fit none to *unfit. */
int variants_assign(struct store *store, const struct store_selection *selection,
		    struct build *variants, size_t count, const struct export_options *options,
		    struct store_totals *unfit, struct diag *diag);
