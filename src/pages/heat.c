/* heat.c - a binary's heat map, with its working set and its sections. */
#include <inttypes.h>

#include "pages/page.h"
#include "views/figure.h"
#include "views/heatmap.h"

static void write_tables(struct writer *out, const struct heat *heat)
{
	markup(out, "<div class='pair'><table><tr><th>Working set");
	for (size_t i = 0; i < HEAT_SHARES; i++)
		markup(out, "<th class='n'>%g%%", heat_shares[i]);
	for (const struct working_set *set = heat->sets; set < heat->sets + heat->set_count;
	     set++) {
		markup(out, "\n<tr><td>%s", set->name);
		for (size_t i = 0; i < HEAT_SHARES; i++)
			markup(out, "<td class='n'>%" PRIu64, set->units[i]);
	}
	markup(out, "</table>\n<table><tr><th>Section<th class='n'>Hotness<th class='n'>Used"
		    "<th class='n'>Size");
	vec_foreach (section, &heat->sections)
		if (section->count > 0)
			markup(out,
			       "\n<tr><td class='wide name'>%s<td class='n'>%s<td class='n'>%s"
			       "<td class='n quiet'>%s",
			       section->name, figure_share(section->count, heat->total).text,
			       figure_share((double)section->buckets_run,
					    (double)section->buckets_spanned)
				       .text,
			       figure_bytes((double)(section->end - section->begin)).text);
	markup(out, "</table></div>");
}

void page_heat(struct writer *out, const struct export_request *request)
{
	struct heat heat = { 0 };
	struct diag diag;
	int ret = heat_make(&heat, request, 0, &diag);

	if (ret == 0) {
		markup(out, "<section><h2>Heat map</h2>");
		ret = heatmap_write_svg(&heat, out);
		write_tables(out, &heat);
		markup(out, "</section>\n");
	} else if (ret != -ENOMEM) {
		page_problem(out, "No heat map", diag.text);
	}
	if (ret == -ENOMEM)
		out->error = ret;
	heat_free(&heat);
}
