/* heatmap_output.h - a heat map as text, SVG, JSON, and the two CSV files of llvm-bolt-heatmap.
 *
 * A map can have millions of buckets, so the two pictures sum them into cells, which are as small
 * as a limited number of rows allows. Long stretches where nothing ran are left out.
 */
#pragma once

#include "views/heatmap.h"

/* In any format. -ENOPKG for the sections' CSV without the binary. */
int heatmap_write(const struct heatmap *map, const struct options *options, struct writer *out,
		  struct diag *diag);

/* An <svg> element that can be a file, or stand in a page. 0 or -ENOMEM. */
int heatmap_write_svg(const struct heatmap *map, struct writer *out);
