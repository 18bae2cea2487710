/* view.h - what the views share: top, diff, annotate and heatmap.
 *
 * Each view is a model, made by NAME_make(), and writers for it. The commands, the pages and the
 * report all show the same models. A model borrows from the sources that it was made of.
 */
#pragma once

#include "export/export.h"
#include "export/weights.h"

/* What a view needs of its sources, in the place of an export's format. */
extern const struct format view_of_functions; /* sums BOLTed variants, as an export does */
extern const struct format view_of_code;      /* one file's own code */
extern const struct format view_of_addresses; /* the same, and does without the file if it must */

const char *view_media_type(enum view_format format);

/* For a view of one file: weighs its series as an export would, and resolves none. -ENOTUNIQ if the
 * request has several sources. */
int view_weigh(const struct export_request *request, struct weights *weights, struct diag *diag);
