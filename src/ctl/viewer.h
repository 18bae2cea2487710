/* viewer.h - what the commands that show a view share. The daemon renders the view. */
#pragma once

#include "ctl/query.h"
#include "views/view.h"

/* Each value is kept as it was given, to pass on under its option's name. */
struct viewer_settings {
	const char *format, *sort, *limit, *block_size, *color, *event, *max_misfit;
	bool samples;
	struct selectors base;
};

#define VIEWER_FIELD(member) offsetof(struct viewer_settings, member)
#define VIEWER_TAKES (TAKES_SELECTORS | TAKES_OUTPUT | TAKES_JSON)

/* clang-format off */
#define VIEWER_SAMPLE_OPTIONS \
	{ "samples", 0, NULL, "show plain samples although there are branches", option_switch, \
	  VIEWER_FIELD(samples) }, \
	{ "event", 0, "NAME", "show the plain samples of this event", option_text, \
	  VIEWER_FIELD(event) }

#define VIEWER_OPTIONS \
	VIEWER_SAMPLE_OPTIONS, \
	{ "color", 0, "MODE", "always, never or auto (default: auto, which is on a terminal)", \
	  option_text, VIEWER_FIELD(color) }

#define VIEWER_LIST_OPTIONS \
	{ "sort", 0, "MEASURE", "bytes, calls or mispredicts (default: bytes)", option_text, \
	  VIEWER_FIELD(sort) }, \
	{ "limit", 'n', "N", "show this many functions; 0 for all (default: 20)", option_text, \
	  VIEWER_FIELD(limit) }

#define VIEWER_RANK_OPTIONS \
	VIEWER_LIST_OPTIONS, \
	{ "max-misfit", 0, "PERCENT", "fail if more of the counts do not fit (default: 5)", \
	  option_text, VIEWER_FIELD(max_misfit) }
/* clang-format on */

struct viewer {
	const struct command *command; /* whose name is the view's */
	const struct format *needs;    /* as in views/view.h */
	const char *binary;	       /* or NULL */
	bool is_page;		       /* and so has no use for a terminal's width */
	/* Appends parameters that are the view's own; or NULL. */
	int (*extend)(struct writer *target, const struct invocation *invocation,
		      struct diag *diag);
};

int viewer_run(const struct viewer *viewer, const struct invocation *invocation, struct diag *diag);
