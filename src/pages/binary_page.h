/* binary_page.h - the page of one binary.
 *
 * It first says whether the profile is good enough for BOLT. Then it shows the heat map, the hot
 * functions, what came in under which labels, and the downloads. A report has the code of the hot
 * functions in the place of the downloads.
 */
#pragma once

#include "pages/page.h"

/* The caller sets the first member, and frees the text. */
struct heat_section {
	const struct id *subject; /* of the page */
	struct writer text;
	struct id mapped; /* the file that it shows; empty if there is no map */
};

/* A heat map is of one file, so this draws that of the request's first source. */
void binary_page_draw_heatmap(struct heat_section *heat, const struct export_request *request);

/* One binary, with a @job of view_of_functions and its @heat section. Without a job,
 * @problem says why. 0 or -ENOMEM. */
int binary_page_write(struct page *page, const struct page_binary *binary,
		      const struct export_job *job, const struct heat_section *heat,
		      const char *problem);
