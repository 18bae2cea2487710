/* view.h - what a user may ask of the views: top, diff, annotate and heatmap.
 *
 * Each view is a model, made by NAME_make(), and writers for it. The commands, the pages and the
 * report all show the same models. A model borrows from the sources that it was made of.
 */
#pragma once

#include "export/export.h"

enum view_format {
	VIEW_TEXT,
	VIEW_JSON,
	/* Only the heat map has these. */
	VIEW_SVG,
	VIEW_CSV,
	VIEW_SECTIONS_CSV,
	VIEW_FORMAT_COUNT
};

enum measure {
	MEASURE_BYTES, /* executed */
	MEASURE_CALLS,
	MEASURE_MISPREDICTS,
	MEASURE_SAMPLES, /* plain samples have this one alone, and it stands in for bytes */
	MEASURE_COUNT
};

extern const char *const measure_names[MEASURE_COUNT];

struct view_options {
	struct export_options export;
	enum view_format format;
	enum measure sort;
	uint64_t limit;	      /* of the rows in a list */
	uint64_t block_bytes; /* of a heat map's bucket; 0 leaves the choice to it */
	uint64_t width;	      /* the terminal's, to which names are cut; or 0 */
	bool color;
	const char *function;
};

/* What a view needs of its sources, in the place of an export's format. */
extern const struct format view_of_functions; /* sums BOLTed variants, as an export does */
extern const struct format view_of_code;      /* one file's own code */
extern const struct format view_of_addresses; /* the same, and does without the file if it must */

struct view_options view_options_default(const struct format *needs);

/* Takes the names of the fields above ("block-size" for block_bytes) and of export/options.h.
 * Borrows @value. -ENOENT for an unknown @name, -EINVAL for a bad value. */
int view_options_set(struct view_options *options, const char *name, const char *value,
		     struct diag *diag);

const char *view_media_type(enum view_format format);

/* -ENOTUNIQ if the request has several sources. */
int view_check_one_file(const struct export_request *request, struct diag *diag);

/* For a view of one file: chooses its traces as an export would, and resolves none. */
int view_choose_traces(const struct export_request *request, const struct trace_list **traces,
		       enum trace_kind *kind, struct diag *diag);
