/* heat.c - a binary's heat map, with its working set and its sections. */
#include <inttypes.h>

#include "pages/page.h"
#include "views/figure.h"
#include "views/heatmap_output.h"

static void write_tables(struct writer *out, const struct heatmap *map)
{
	markup(out, "<div class='pair'><table><tr><th>Working set");
	for (size_t i = 0; i < HEATMAP_SHARES; i++)
		markup(out, "<th class='n'>%g%%", heatmap_shares[i]);
	vec_foreach (set, &map->sets) {
		markup(out, "\n<tr><td>%s", set->name);
		for (size_t i = 0; i < HEATMAP_SHARES; i++)
			markup(out, "<td class='n'>%" PRIu64, set->units[i]);
	}
	markup(out, "</table>\n<table><tr><th>Section<th class='n'>Hotness<th class='n'>Used"
		    "<th class='n'>Size");
	vec_foreach (section, &map->sections)
		if (section->count > 0)
			markup(out,
			       "\n<tr><td class='wide name'>%s<td class='n'>%s<td class='n'>%s"
			       "<td class='n quiet'>%s",
			       section->name, figure_share(section->count, map->total).text,
			       figure_share(section->buckets_run, section->buckets_spanned).text,
			       figure_bytes((double)(section->end - section->begin)).text);
	markup(out, "</table></div>");
}

void page_heat(struct writer *out, const struct export_request *request)
{
	struct heatmap map = { 0 };
	struct diag diag;
	int ret = heatmap_make(&map, request, 0, &diag);

	if (ret == 0) {
		markup(out, "<section><h2>Heat map</h2>");
		ret = heatmap_write_svg(&map, out);
		write_tables(out, &map);
		markup(out, "</section>\n");
	} else if (ret != -ENOMEM) {
		page_problem(out, "No heat map", diag.text);
	}
	if (ret == -ENOMEM)
		out->error = ret;
	heatmap_free(&map);
}
