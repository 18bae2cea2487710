/* heatmap.h - the outputs of a heat map. */
#pragma once

#include "views/heat.h"

/* In any format. -ENOPKG for the sections' CSV without the binary. */
int heatmap_write(const struct heat *heat, const struct view_options *options, struct writer *out,
		  struct diag *diag);

/* An <svg> element that can be a file, or stand in a page. 0 or -ENOMEM. */
int heatmap_write_svg(const struct heat *heat, struct writer *out);
